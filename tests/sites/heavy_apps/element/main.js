import ElementPlus from "element-plus";
import "element-plus/dist/index.css";
import { createApp } from "vue";
import { createRouter, createWebHistory } from "vue-router";
import App from "./App.vue";

const router = createRouter({
  history: createWebHistory(),
  scrollBehavior: () => ({ top: 0 }),
  routes: [
    { path: "/", redirect: "/orders/page/1" },
    { path: "/orders/page/:page", component: () => import("./Orders.vue") },
    { path: "/orders/:id", component: () => import("./Order.vue") },
    { path: "/catalogue/:page", component: () => import("./Catalogue.vue") },
  ],
});

createApp(App).use(router).use(ElementPlus).mount("#root");
