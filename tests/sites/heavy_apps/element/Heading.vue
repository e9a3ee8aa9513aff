<script setup>
import { watchEffect } from "vue";

const props = defineProps(["title", "section", "to"]);
watchEffect(() => (document.title = `${props.title} | Chandlery`));
</script>

<template>
  <el-breadcrumb>
    <el-breadcrumb-item to="/">Home</el-breadcrumb-item>
    <el-breadcrumb-item :to="to">{{ section }}</el-breadcrumb-item>
    <el-breadcrumb-item>{{ title }}</el-breadcrumb-item>
  </el-breadcrumb>
  <h1>{{ title }}</h1>
</template>
