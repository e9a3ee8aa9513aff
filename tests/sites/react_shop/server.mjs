// server.mjs SITES: serves the shop on so many loopback addresses. Prints their base URLs, and
// ends when its standard input closes.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";

const CARDS = 48;
const IMAGES = 12;
const SLOW_MS = 5000;
const HTML = "text/html; charset=utf-8";
const FOREVER = "max-age=31536000, immutable";
const PAGE = `<!doctype html>
<html lang="en"><meta charset="utf-8"><link rel="icon" href="data:,">
<link rel="stylesheet" href="/main.css"><script defer src="/main.js"></script>
<div id="root"></div></html>`;

const built = (name) => readFileSync(new URL(`dist/${name}`, import.meta.url));
const files = new Map([
  ["/main.js", ["text/javascript", built("main.js"), FOREVER]],
  ["/frames.js", ["text/javascript", built("frames.js"), FOREVER]],
  ["/main.css", ["text/css", built("main.css"), FOREVER]],
  ["/robots.txt", ["text/plain", "User-agent: *\nDisallow: /basket\n"]],
]);
const photo = built("photo.png");

function listing(page) {
  const products = Array.from({ length: CARDS }, (_, place) => {
    const id = page * CARDS + place;
    return {
      id,
      name: `Product ${id}`,
      description: `Number ${place + 1} on this page: sturdy, handsome and fairly priced.`,
      price: 5 + ((id * 37) % 9500) / 100,
      image: place < IMAGES ? `/img/${id}.png` : null,
    };
  });
  return JSON.stringify({ page, products });
}

function staticPage(page, url) {
  const cards = JSON.parse(listing(page)).products.map(
    ({ id, name, description, price }) => `<div class="col"><div class="card h-100">
<div class="card-body"><h2 class="card-title h5"><a href="/static/${id}">${name}</a></h2>
<p class="card-text">${description}</p><span class="price">${price}</span></div></div></div>`,
  );
  return `<!doctype html><title>Page ${page}</title><link rel="icon" href="data:,">
<link rel="stylesheet" href="/main.css"><main class="container py-4">
<div class="row row-cols-2 row-cols-lg-4 g-4">${cards.join("")}</div></main>
<footer id="proof">Rendered ${CARDS} of page ${page} at ${url}.</footer>`;
}

function find(path, host) {
  const [, api, kind, page] = path.match(/^(\/api)?\/(catalogue|slow|frames|static)\/(\d+)$/) ?? [];
  if (api) return ["application/json", listing(Number(page))];
  if (kind === "static") return [HTML, staticPage(Number(page), `http://${host}${path}`)];
  if (kind) return [HTML, kind === "frames" ? PAGE.replace("main.js", "frames.js") : PAGE];
  if (path.startsWith("/img/")) return ["image/png", photo, FOREVER];
  return files.get(path);
}

async function answer({ url, headers }, response) {
  if (url.startsWith("/api/slow/")) await new Promise((wake) => setTimeout(wake, SLOW_MS));
  const found = find(url, headers.host);
  const [type, body, cache = "no-cache"] = found ?? ["text/plain", "Not found"];
  response.statusCode = found ? 200 : 404;
  response.setHeader("content-type", type).setHeader("cache-control", cache).end(body);
}

const bases = [];
for (let site = 1; site <= Number(process.argv[2]); site++) {
  const server = createServer(answer).listen(0, `127.0.0.${site}`);
  await once(server, "listening");
  bases.push(`http://127.0.0.${site}:${server.address().port}`);
}
console.log(bases.join(" "));
process.stdin.on("end", () => process.exit()).resume();
