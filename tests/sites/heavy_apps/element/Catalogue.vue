<script setup>
import { usePageData } from "./api.js";
import Heading from "./Heading.vue";
import Products from "./Products.vue";

const { data, loading } = usePageData();
</script>

<template>
  <el-skeleton v-if="!data" :rows="8" animated />
  <div v-else v-loading="loading">
    <Heading :title="`${data.department}, page ${data.page}`" section="Catalogue" to="/catalogue/1" />
    <Products :products="data.products" />
    <el-pagination
      layout="prev, pager, next"
      :page-count="data.pages"
      :current-page="data.page"
      @update:current-page="(page) => $router.push(`/catalogue/${page}`)"
    />
  </div>
</template>
