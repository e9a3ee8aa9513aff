// server.mjs NAME ROUTER_MODE: serves one site on loopback. Prints its base URL, and ends when its
// standard input closes.
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { extname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { catalogue, order, orders } from "./data.mjs";

const [name, routerMode] = process.argv.slice(2);
const FOREVER = "max-age=31536000, immutable";
const TYPES = { ".js": "text/javascript", ".css": "text/css", ".md": "text/markdown" };
const API = { "orders/page": orders, orders: order, catalogue };

const APP = '<script type="module" src="/assets/main.js"></script><div id="root"></div>';
const docsify = {
  name: "Manual",
  routerMode,
  loadSidebar: true,
  alias: { "/.*/_sidebar.md": "/_sidebar.md" },
  subMaxLevel: 2,
  auto2top: true,
  nativeEmoji: true, // else they are images from another host
};
const BODIES = {
  mui: `<title>Chandlery</title>${APP}`,
  element: `<title>Chandlery</title><link rel="stylesheet" href="/assets/main.css">${APP}`,
  docsify: `<title>Manual</title><link rel="stylesheet" href="/assets/core.min.css">
<div id="app"></div><script>window.$docsify = ${JSON.stringify(docsify)}</script>
<script src="/assets/docsify.min.js"></script>
<script src="/assets/prism-bash.min.js"></script><script src="/assets/prism-json.min.js"></script>
<script src="/assets/prism-toml.min.js"></script><script src="/assets/prism-typescript.min.js"></script>`,
};
const INDEX = `<!doctype html>
<html lang="en"><meta charset="utf-8"><link rel="icon" href="data:,">
<meta name="viewport" content="width=device-width, initial-scale=1">${BODIES[name]}</html>`;

const root = fileURLToPath(new URL(`dist/${name}`, import.meta.url));
const files = new Map([["/robots.txt", ["text/plain", "User-agent: *\nDisallow: /account\n"]]]);
for (const file of readdirSync(root, { recursive: true })) {
  const [type, cache] = [TYPES[extname(file)], file.startsWith("assets/") ? FOREVER : undefined];
  if (type) files.set(`/${file}`, [type, readFileSync(join(root, file)), cache]);
}

function find(path) {
  const [, kind, number] = path.match(/^\/api\/(orders\/page|orders|catalogue)\/(\d+)$/) ?? [];
  if (kind) return ["application/json", JSON.stringify(API[kind](Number(number)))];
  return extname(path) ? files.get(path) : ["text/html", INDEX];
}

const server = createServer(({ url }, response) => {
  const found = find(url.split("?")[0]);
  const [type, body, cache = "no-cache"] = found ?? ["text/plain", "Not found"];
  response.statusCode = found ? 200 : 404;
  response.setHeader("content-type", `${type}; charset=utf-8`).setHeader("cache-control", cache);
  response.end(body);
}).listen(0, "127.0.0.1");
await once(server, "listening");
console.log(`http://127.0.0.1:${server.address().port}`);
process.stdin.on("end", () => process.exit()).resume();
