<script setup>
import { ref } from "vue";
import { money, STATES } from "../data.mjs";
import { usePageData } from "./api.js";
import Heading from "./Heading.vue";
import Products from "./Products.vue";

const { data: order, loading } = usePageData();
const tab = ref("items");
</script>

<template>
  <el-skeleton v-if="!order" :rows="8" animated />
  <div v-else v-loading="loading">
    <Heading :title="`Order #${order.id}`" section="Orders" to="/orders/page/1" />
    <el-alert v-if="order.note" :title="order.note" type="warning" show-icon />
    <el-descriptions border :column="4" style="margin: 16px 0">
      <el-descriptions-item label="Vessel">{{ order.vessel }}</el-descriptions-item>
      <el-descriptions-item label="Port">{{ order.port }}</el-descriptions-item>
      <el-descriptions-item label="Placed">{{ order.date }}</el-descriptions-item>
      <el-descriptions-item label="Total">{{ money(order.total) }}</el-descriptions-item>
    </el-descriptions>
    <el-steps :active="order.state" finish-status="success">
      <el-step v-for="name in STATES" :key="name" :title="name" />
    </el-steps>
    <el-tabs v-model="tab">
      <el-tab-pane name="items" :label="`Items (${order.lines.length})`">
        <el-table :data="order.lines">
          <el-table-column prop="name" label="Product" />
          <el-table-column prop="quantity" label="Quantity" />
          <el-table-column label="Price" :formatter="(line) => money(line.price)" />
          <el-table-column label="Sum" :formatter="(line) => money(line.price * line.quantity)" />
        </el-table>
      </el-tab-pane>
      <el-tab-pane name="history" label="History">
        <el-timeline>
          <el-timeline-item v-for="{ date, text } in order.history" :key="date" :timestamp="date">
            {{ text }}
          </el-timeline-item>
        </el-timeline>
      </el-tab-pane>
    </el-tabs>
    <el-collapse>
      <el-collapse-item title="Delivery">
        To berth {{ order.berth }} in {{ order.port }}.
      </el-collapse-item>
    </el-collapse>
    <h2>Often ordered with these</h2>
    <Products :products="order.related" />
    <router-link :to="`/orders/${order.id + 1}`">Next order</router-link>
  </div>
</template>
