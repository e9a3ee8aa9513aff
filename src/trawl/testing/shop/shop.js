const member = location.pathname.startsWith("/account/");
const root = member ? "/account" : "";
const main = document.querySelector("main");

function element(tag, attributes, ...children) {
  const node = Object.assign(document.createElement(tag), attributes);
  node.append(...children);
  return node;
}

const link = (href, text, rel) => element("a", rel ? { href, rel } : { href }, text);
const load = async (query) => (await fetch(`/api${location.pathname}${query}`)).json();
const picture = (product) => `/img/${product.slug}.svg`;

function article(product, heading) {
  return element(
    "article",
    { className: "product" },
    element("img", { src: picture(product), alt: "" }),
    element(
      "div",
      {},
      heading,
      element("p", { className: "description" }, product.description),
      element("p", { className: "price" }, `$${product.price.toFixed(2)}`),
    ),
  );
}

function card(product) {
  return article(product, element("h2", {}, link(`${root}/p/${product.slug}`, product.name)));
}

function showProduct(product) {
  const schema = {
    "@context": "https://schema.org",
    "@type": "Product",
    name: product.name,
    sku: product.slug,
    description: product.description,
    image: location.origin + picture(product),
    offers: {
      "@type": "Offer",
      price: product.price.toFixed(2),
      priceCurrency: "USD",
      availability: "https://schema.org/InStock",
    },
  };
  document.head.append(
    element("meta", { name: "description", content: product.description }),
    element("link", { rel: "canonical", href: `${location.origin}/p/${product.slug}` }),
    element("script", { type: "application/ld+json" }, JSON.stringify(schema)),
  );
  main.append(
    article(product, element("h1", {}, product.name)),
    link(`${root}/c/${product.category}?page=1`, `More ${product.category}`),
  );
}

function loadOnScroll(page) {
  const edge = main.appendChild(element("div", { className: "more" }));
  const observer = new IntersectionObserver(async (entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    observer.disconnect();
    const view = await load(`?page=${page}`);
    edge.replaceWith(...view.products.map(card));
    if (view.next) loadOnScroll(view.next);
  });
  observer.observe(edge);
}

function showList(view) {
  main.append(element("h1", {}, view.title), ...(view.products ?? []).map(card));
  if (view.next && view.endless) loadOnScroll(view.next);
  else if (view.next) main.append(link(`?page=${view.next}`, "Next page", "next"));
}

document.querySelector("nav").append(
  ...["Rigging", "Navigation", "Galley"].map((name) =>
    link(`${root}/c/${name.toLowerCase()}?page=1`, name),
  ),
  member ? link("/account/prices", "Member prices") : link("/login", "Log in"),
);

const view = await load(location.search);
document.title = `${view.title} · The Chandlery`;
if (view.product) showProduct(view.product);
else showList(view);
