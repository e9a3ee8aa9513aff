// Serves the shop on loopback. Prints its base URL, and ends when its standard input closes.
import { readFileSync } from "node:fs";
import { createServer } from "node:http";

const CARDS = 48;
const IMAGES = 12;
const FOREVER = "max-age=31536000, immutable";
const PAGE = `<!doctype html>
<html lang="en"><meta charset="utf-8"><link rel="icon" href="data:,">
<link rel="stylesheet" href="/main.css"><script defer src="/main.js"></script>
<div id="root"></div></html>`;

const built = (name) => readFileSync(new URL(`dist/${name}`, import.meta.url));
const files = new Map([
  ["/main.js", ["text/javascript", built("main.js"), FOREVER]],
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

function find(path) {
  const [, api, page] = path.match(/^(\/api)?\/catalogue\/(\d+)$/) ?? [];
  if (api) return ["application/json", listing(Number(page))];
  if (page) return ["text/html; charset=utf-8", PAGE];
  if (path.startsWith("/img/")) return ["image/png", photo, FOREVER];
  return files.get(path);
}

const server = createServer((request, response) => {
  const found = find(request.url);
  const [type, body, cache = "no-cache"] = found ?? ["text/plain", "Not found"];
  response.statusCode = found ? 200 : 404;
  response.setHeader("content-type", type).setHeader("cache-control", cache).end(body);
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
process.stdin.on("end", () => process.exit()).resume();
