// An honest single-page app. As a framework does, it builds its nodes once and then updates them.
// Faults are appended to this file, and wrap its steps.
document.getElementById("app").innerHTML = `
<nav><a href="/">Harbour</a> <a href="/about">About</a></nav>
<main><h1></h1><p id="summary"></p><img alt=""><ul></ul><p id="berth"></p><p id="note"></p>
<p><a id="next">Next boat</a></p><div id="slots"></div></main>
<footer>Harbour register, release ${RELEASE}</footer>`;
document.head.insertAdjacentHTML(
  "beforeend",
  '<meta name="description"><link rel="canonical"><script type="application/ld+json"></script>',
);

const $ = (selector) => document.querySelector(selector);
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
const current = () => ({ n: Number(location.href.match(/\d+$/)[0]) });
const PARTS = ["title", "description", "canonical", "data", "text", "photo", "log", "berth", "link", "note"];
let moved = false; // whether the router has left the page that the app was loaded on

function setText(selector, text) {
  if ($(selector).firstChild) $(selector).firstChild.data = text;
  else $(selector).append(text);
}

async function get(path) {
  const response = await fetch(path);
  if (!response.ok) throw new Error(`${path} gave ${response.status}`);
  return response.json();
}

function addLog(boat) {
  $("ul").insertAdjacentHTML("beforeend", boat.log.map((line) => `<li>${line}</li>`).join(""));
}

// Each step takes an object with the page's number, `n`.
const steps = {
  start: (page) => steps.route(page),
  async route(page) {
    const boat = await steps.load(page);
    if (boat && page.n === current().n) steps.render(boat);
  },
  load: (page) => get(`/api/boats/${page.n}`),
  render(boat) {
    for (const slot of document.querySelectorAll(".slot")) slot.replaceChildren();
    for (const part of PARTS) steps[part](boat);
    steps.shown(boat);
  },
  title: (boat) => (document.title = `${boat.name} | Harbour`),
  description: (boat) => ($("meta[name=description]").content = `All about ${boat.name}`),
  canonical: (boat) => ($("link[rel=canonical]").href = `/register/${boat.n}`),
  data: (boat) => setText('[type$="ld+json"]', JSON.stringify({ "@type": "Product", sku: boat.n })),
  text: (boat) => (setText("h1", boat.name), setText("#summary", boat.summary)),
  photo: (boat) => ($("img").src = `/photos/${boat.n}.png`),
  log: (boat) => ($("ul").replaceChildren(), addLog(boat)),
  berth: (boat) => setText("#berth", boat.berth),
  link: (boat) => ($("#next").href = PREFIX + (boat.n + 1)),
  note: (boat) => setText("#note", boat.note ?? ""),
  shown() {},
};

// Gives a fault `always(step, wrapper)`, and `on`, which wraps a step only on the fault's pages.
// The fault's `slot` is emptied for each page, and its `kept` is not.
function fault(isHit, install) {
  $("#slots").insertAdjacentHTML("beforeend", '<div class="slot"></div><div></div>');
  const [slot, kept] = [...$("#slots").children].slice(-2);
  const wrap = (applies) => (step, wrapper) => {
    const next = steps[step];
    steps[step] = (page) => (applies(page.n) ? wrapper(page, next) : next(page));
  };
  const [on, always] = [wrap(isHit), wrap(() => true)];
  const after = (wrapping) => (action) => wrapping("shown", (boat, next) => (next(boat), action(boat)));
  const say = (text) => slot.insertAdjacentHTML("beforeend", `<p>${text}</p>`);
  install({ on, always, shown: after(on), everyShown: after(always), slot, kept, say });
}

addEventListener("popstate", () => {
  moved = true;
  steps.route(current());
});
addEventListener("click", ({ target }) => {
  if (target.id !== "next") return;
  event.preventDefault();
  history.pushState(null, "", target.href);
  dispatchEvent(new PopStateEvent("popstate"));
});
addEventListener("DOMContentLoaded", () => steps.start(current()));
