<script setup>
import { Bell, Box, Search, Tickets, User } from "@element-plus/icons-vue";
import { ref } from "vue";
import { DEPARTMENTS } from "../data.mjs";

const search = ref("");
</script>

<template>
  <el-container>
    <el-header style="display: flex; align-items: center; gap: 24px">
      <strong style="flex: 1">Chandlery</strong>
      <el-input v-model="search" placeholder="Search" :prefix-icon="Search" style="width: 240px" />
      <el-badge :value="4"><el-button :icon="Bell" circle /></el-badge>
      <el-dropdown>
        <el-avatar :icon="User" />
        <template #dropdown>
          <el-dropdown-menu>
            <el-dropdown-item>Settings</el-dropdown-item>
            <el-dropdown-item divided>Sign out</el-dropdown-item>
          </el-dropdown-menu>
        </template>
      </el-dropdown>
    </el-header>
    <el-container>
      <el-aside width="220px">
        <el-menu router :default-active="$route.path" :default-openeds="['catalogue']">
          <el-menu-item index="/orders/page/1"><el-icon><Tickets /></el-icon>Orders</el-menu-item>
          <el-sub-menu index="catalogue">
            <template #title><el-icon><Box /></el-icon>Catalogue</template>
            <el-menu-item v-for="(name, n) in DEPARTMENTS" :key="name" :index="`/catalogue/${n + 1}`">
              {{ name }}
            </el-menu-item>
          </el-sub-menu>
        </el-menu>
      </el-aside>
      <el-main><router-view /></el-main>
    </el-container>
    <el-footer><el-text size="small">Prices include tax.</el-text></el-footer>
  </el-container>
</template>
