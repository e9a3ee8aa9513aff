// Moves a single-page app to another URL, and lists what its page holds: see in_app.py.
(step, url) => {
  const DATA = /^(src|srcset|href|alt|title|content|value|datetime|poster|lang|data-.*)$/;
  const LONGEST = 300;

  const silently = (to) => {
    globalThis.thaw(); // from read.js
    history.replaceState(null, "", to);
  };

  // To a fragment of its own URL, the browser would ask for no document.
  const leave = () => {
    globalThis.leftUrl = location.href;
    silently(`${location.origin}${location.pathname}?${Math.random()}`);
    return true;
  };

  const move = () => {
    document.activeElement?.blur?.();
    if (scrollY || scrollX) scrollTo({ top: 0, left: 0, behavior: "instant" });
    const oldURL = globalThis.leftUrl ?? location.href;
    globalThis.leftUrl = null;
    silently(url);
    dispatchEvent(new PopStateEvent("popstate", { state: null }));
    if (url.includes("#") || oldURL.includes("#")) dispatchEvent(new HashChangeEvent("hashchange", { oldURL, newURL: url }));
    return true;
  };

  const survey = () => {
    const last = globalThis.itemsOf;
    const itemsOf = (globalThis.itemsOf = new WeakMap());
    const [texts, attributes, kept] = [new Set(), new Set(), new Set()];

    // Later classes often tell a state, such as which entry of a menu is active. An id with a
    // digit or a sign is often generated.
    const nameOf = (element) => {
      const id = element.getAttribute("id") ?? element.getAttribute("property") ?? element.getAttribute("name");
      if (element.classList.length) return `${element.localName}.${element.classList[0]}`;
      return id && /^[a-z][a-z:-]*$/i.test(id) ? `${element.localName}#${id}` : element.localName;
    };
    const note = (node, all, kind, value) => {
      const item = `${kind}\t${value.slice(0, LONGEST)}`.toWellFormed();
      all.add(item);
      if (last?.get(node)?.includes(item)) kept.add(item);
      itemsOf.set(node, [...(itemsOf.get(node) ?? []), item]);
    };
    const visit = (parent, element) => {
      let kind;
      for (let node = parent.firstChild; node; node = node.nextSibling) {
        if (node.nodeType === Node.TEXT_NODE && node.data.trim()) {
          kind ??= nameOf(element) + (element.checkVisibility({ visibilityProperty: true }) ? "" : ":hidden");
          note(node, texts, kind, node.data.trim());
        } else if (node.nodeType === Node.ELEMENT_NODE) {
          const tag = node.localName;
          const isCode = tag === "style" || (tag === "script" && !/json/.test(node.type));
          if (isCode || (tag === "link" && /stylesheet|preload|prefetch/.test(node.rel))) continue;
          for (const name of node.getAttributeNames()) {
            if (DATA.test(name)) note(node, attributes, `${nameOf(node)}@${name}`, node.getAttribute(name));
          }
          if (/^(input|select|textarea)$/.test(tag)) note(node, attributes, nameOf(node) + (node.checked ? ":checked" : ""), node.value);
          if (node.shadowRoot) visit(node.shadowRoot, node);
          visit(node, node);
        }
      }
    };
    visit(document);
    return { texts: [...texts], attributes: [...attributes], kept: [...kept] };
  };

  return { leave, move, survey }[step]();
};
