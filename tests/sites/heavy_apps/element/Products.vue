<script setup>
import { money } from "../data.mjs";

defineProps(["products"]);
</script>

<template>
  <el-row :gutter="16">
    <el-col v-for="product in products" :key="product.id" :md="12" :lg="6">
      <el-card shadow="hover" :header="product.name" style="margin-bottom: 16px">
        <p>{{ product.description }}</p>
        <el-rate :model-value="product.rating" disabled />
        <el-tag v-if="product.offer" type="danger">{{ product.offer }}</el-tag>
        <template #footer>
          <el-space>
            <el-text tag="b">{{ money(product.price) }}</el-text>
            <router-link :to="`/orders/${product.lastOrder}`">Last order</router-link>
            <el-button size="small">Restock</el-button>
          </el-space>
        </template>
      </el-card>
    </el-col>
  </el-row>
</template>
