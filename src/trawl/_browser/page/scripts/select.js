// The elements under a document or shadow root that a user's selector matches: CSS, which may have
// :has-text(), or XPath. It changes nothing in the page.
(selector, root) => {
  const XPATH = /^\s*(?:[/(]|\.[/.]|\.\s*$)/;
  const QUOTED = String.raw`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`;
  const TOKEN = new RegExp(String.raw`\\.|${QUOTED}|:has-text\(\s*(${QUOTED}|[^()]*)\s*\)`, "gis");

  if (XPATH.test(selector)) {
    if (root !== document || !root.documentElement) return [];
    const found = root.evaluate(selector, root.documentElement, null, XPathResult.ORDERED_NODE_SNAPSHOT_TYPE);
    return Array.from({ length: found.snapshotLength }, (_, at) => found.snapshotItem(at)).filter(
      (node) => node instanceof Element,
    );
  }

  const folded = (text, space) => text.toLowerCase().trim().replace(/\s+/g, space);
  const unquoted = (text) =>
    text
      .replace(/^(["'])(.*)\1$/s, "$2")
      .replace(/\\(?:([\da-f]{1,6})\s?|(.))/gi, (_, code, own) => own ?? String.fromCodePoint(parseInt(code, 16)));

  // CSS has no test of text, so each element that has the text is named by its place in the tree.
  const withText = (text, kind) => {
    const [words, letters] = [folded(text, " "), folded(text, "")];
    const paths = [];
    const pending = root === document ? [[root.documentElement, ":root"]] : [[root, ":host"]];
    for (const [node, path] of pending) {
      // innerText needs a layout, so most elements are ruled out without it.
      if (!node || !folded(node.textContent, "").includes(letters)) continue;
      const isOfKind = node !== root && node.matches(kind);
      if (isOfKind && folded(node.innerText ?? node.textContent, " ").includes(words)) paths.push(path);
      [...node.children].forEach((child, at) => pending.push([child, `${path}>:nth-child(${at + 1})`]));
    }
    return `:is(${paths})`;
  };

  // The `a.next` of `a.next:has-text()` spares the test of all other elements.
  const kindBefore = (end) => selector.slice(0, end).match(/(?:^|[\s>+~,(])([\w.#-]+)$/)?.[1] ?? "*";
  const css = selector.replace(TOKEN, (token, text, at) => (text ? withText(unquoted(text), kindBefore(at)) : token));
  return [...root.querySelectorAll(css)];
};
