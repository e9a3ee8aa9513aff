import { ElMessage } from "element-plus";
import { ref, watch } from "vue";
import { useRoute } from "vue-router";

export function usePageData() {
  const route = useRoute();
  const [data, loading] = [ref(null), ref(false)];
  async function load(path) {
    loading.value = true;
    try {
      data.value = await (await fetch(`/api${path}`)).json();
    } catch {
      ElMessage.error("This page could not be loaded.");
    } finally {
      loading.value = false;
    }
  }
  // After the update, so that a view which the route has just left asks for nothing.
  watch(() => route.path, load, { immediate: true, flush: "post" });
  return { data, loading };
}
