<script setup>
import { Edit } from "@element-plus/icons-vue";
import { computed, ref } from "vue";
import { money, STATES } from "../data.mjs";
import { usePageData } from "./api.js";
import Heading from "./Heading.vue";

const COLOURS = ["info", "primary", "warning", "success"];
const { data, loading } = usePageData();
const state = ref();
const rows = computed(() =>
  data.value.orders.filter((order) => !state.value || STATES[order.state] === state.value),
);
</script>

<template>
  <el-skeleton v-if="!data" :rows="8" animated />
  <div v-else v-loading="loading">
    <Heading :title="`Orders, page ${data.page}`" section="Orders" to="/orders/page/1" />
    <el-form inline>
      <el-form-item label="State">
        <el-select v-model="state" placeholder="All" clearable style="width: 160px">
          <el-option v-for="name in STATES" :key="name" :value="name" />
        </el-select>
      </el-form-item>
      <el-form-item><el-button type="primary">New order</el-button></el-form-item>
    </el-form>
    <el-table :data="rows" stripe>
      <el-table-column type="selection" />
      <el-table-column v-slot="{ row }" label="Order">
        <router-link :to="`/orders/${row.id}`">#{{ row.id }}</router-link>
      </el-table-column>
      <el-table-column prop="vessel" label="Vessel" sortable />
      <el-table-column prop="port" label="Port" />
      <el-table-column prop="date" label="Date" sortable />
      <el-table-column v-slot="{ row }" label="State">
        <el-tag :type="COLOURS[row.state]">{{ STATES[row.state] }}</el-tag>
      </el-table-column>
      <el-table-column label="Total" align="right" :formatter="(row) => money(row.total)" />
      <el-table-column label="Edit"><el-button :icon="Edit" size="small" /></el-table-column>
    </el-table>
    <el-pagination
      layout="prev, pager, next"
      :page-count="data.pages"
      :current-page="data.page"
      @update:current-page="(page) => $router.push(`/orders/page/${page}`)"
    />
  </div>
</template>
