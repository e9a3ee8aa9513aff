// A Vue page that shows nothing until it has been scrolled into view and three frames have passed.
import { createApp, h, onMounted, ref } from "vue";

const frame = () => new Promise(requestAnimationFrame);
const seen = (element) =>
  new Promise((resolve) => new IntersectionObserver(resolve).observe(element));

const card = (product) =>
  h("div", { class: "col card", key: product.id }, [
    h("h2", { class: "card-title h5" }, product.name),
    h("p", { class: "card-text" }, product.description),
  ]);

createApp({
  setup() {
    const listing = ref(null);
    onMounted(async () => {
      const loaded = await (await fetch(`/api${location.pathname}`)).json();
      await seen(document.body);
      for (let count = 0; count < 3; count++) await frame();
      listing.value = loaded;
    });
    return () => {
      if (!listing.value) return h("p", "Loading…");
      const { page, products } = listing.value;
      return [
        h("main", { class: "container row row-cols-4" }, products.map(card)),
        h("footer", { id: "proof" }, `Rendered ${products.length} of page ${page} at ${location.href}.`),
      ];
    };
  },
}).mount("#root");
