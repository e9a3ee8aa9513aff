// Builds each site into dist/NAME.
import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname } from "node:path";
import { build } from "esbuild";
import { compileScript, parse } from "vue/compiler-sfc";

const MANUAL = "node_modules/bun-types/docs"; // Bun's documentation, under the MIT licence
const SECTIONS = { Runtime: "runtime/", Bundler: "bundler/", Testing: "test/" };

const vueFiles = {
  name: "vue",
  setup: ({ onLoad }) =>
    onLoad({ filter: /\.vue$/ }, ({ path }) => {
      const { descriptor } = parse(readFileSync(path, "utf8"));
      const options = { id: path, inlineTemplate: true, isProd: true };
      return { contents: compileScript(descriptor, options).content };
    }),
};

for (const entry of ["mui/main.jsx", "element/main.js"]) {
  await build({
    entryPoints: [entry],
    outdir: `dist/${dirname(entry)}/assets`,
    bundle: true,
    minify: true,
    splitting: true,
    format: "esm",
    jsx: "automatic",
    plugins: [vueFiles],
    define: { __VUE_OPTIONS_API__: "true", __VUE_PROD_DEVTOOLS__: "false" },
    logLevel: "warning",
  });
}

// Without the tags of its own site generator, and without whatever would load from another host.
function plainMarkdown(source, name) {
  const title = source.match(/^---\n(?:.*\n)*?name: (.*)/)?.[1] ?? name;
  const parts = source.replace(/^---\n.*?\n---\n/s, "").split(/(^ *```.*?^ *```)/ms);
  const prose = (text) =>
    text
      .replace(/\{%.*?%\}|!\[.*?\]\(.*?\)/gs, "")
      .replace(/(?<!`)<\/?(img|video|source|script|link)\b.*?>/gs, "")
      .replaceAll("https://bun.com/docs/", "/");
  const code = (text) => text.replace(/(```\w*)#.*/, "$1");
  return `# ${title}\n\n${parts.map((part, n) => (n % 2 ? code : prose)(part)).join("")}`;
}

const titleOf = (page) => basename(page).replaceAll("-", " ").replace(/^./, (c) => c.toUpperCase());
function write(name, text) {
  mkdirSync(dirname(`dist/docsify/${name}`), { recursive: true });
  writeFileSync(`dist/docsify/${name}`, text);
}

const files = readdirSync(MANUAL, { recursive: true }).filter((name) => name.endsWith(".md"));
const pages = files.map((name) => name.slice(0, -3)).filter((page) => !page.endsWith("index")).sort();
for (const page of pages) {
  write(`${page}.md`, plainMarkdown(readFileSync(`${MANUAL}/${page}.md`, "utf8"), titleOf(page)));
}
const links = (prefix, indent) =>
  pages.filter((page) => page.startsWith(prefix)).map((page) => `${indent}- [${titleOf(page)}](/${page})\n`);
const sections = Object.entries(SECTIONS).map(([name, prefix]) => [`- ${name}\n`, ...links(prefix, "  ")]);
write("_sidebar.md", ["- [All pages](/)\n", ...sections.flat()].join(""));
write("README.md", `# All pages\n\n${links("", "").join("")}`);
write("pages.json", JSON.stringify(pages));
for (const file of [
  "docsify/dist/docsify.min.js",
  "docsify/dist/themes/core.min.css",
  ...["bash", "json", "toml", "typescript"].map((name) => `prismjs/components/prism-${name}.min.js`),
]) {
  cpSync(`node_modules/${file}`, `dist/docsify/assets/${basename(file)}`);
}
