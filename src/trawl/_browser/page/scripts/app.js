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
    const last = globalThis.surveyed;
    const next = (globalThis.surveyed = { nodes: new WeakMap(), places: new Map() });
    const [items, kept, repeated] = [new Set(), new Set(), new Set()];
    let hasNewText = false;

    const note = (node, place, own) => {
      for (const item of own) {
        items.add(item);
        if (last?.nodes.get(node)?.includes(item)) kept.add(item);
        else if (last?.places.get(place)?.includes(item)) repeated.add(item);
        else hasNewText ||= node.nodeType === Node.TEXT_NODE;
      }
      next.nodes.set(node, own);
      next.places.set(place, own);
    };
    // Later classes often tell a state, such as which entry of a menu is active. An id with a
    // digit or a sign is often generated.
    const nameOf = (element) => {
      const id = element.getAttribute("id") ?? element.getAttribute("property") ?? element.getAttribute("name");
      return `${element.localName} ${element.classList[0] ?? (/^[a-z][a-z:-]*$/i.test(id) ? id : "")}`;
    };
    const item = (kind, value) => `${kind}\t${value.slice(0, LONGEST)}`.toWellFormed();

    const visit = (parent, place) => {
      const element = parent instanceof ShadowRoot ? parent.host : parent;
      let kind;
      let index = 0;
      for (let node = parent.firstChild; node; node = node.nextSibling) {
        const at = (Math.imul(place, 1009) + ++index) | 0;
        if (node.nodeType === Node.TEXT_NODE) {
          const text = node.data.trim();
          if (!text) continue;
          kind ??= `${nameOf(element)} ${element.checkVisibility({ visibilityProperty: true })}`;
          note(node, at, [item(kind, text)]);
        } else if (node.nodeType === Node.ELEMENT_NODE) {
          const tag = node.localName;
          const isCode = tag === "style" || (tag === "script" && !/json/.test(node.type));
          if (isCode || (tag === "link" && /stylesheet|preload|prefetch/.test(node.rel))) continue;
          const own = [];
          for (const name of node.getAttributeNames()) {
            if (DATA.test(name)) own.push(item(`${nameOf(node)} ${name}`, node.getAttribute(name)));
          }
          if (/^(input|select|textarea)$/.test(tag)) own.push(item(`${nameOf(node)} ${node.checked}`, node.value));
          if (own.length) note(node, at, own);
          if (node.shadowRoot) visit(node.shadowRoot, ~at);
          visit(node, at);
        }
      }
    };
    visit(document, 1);
    return { items: [...items], kept: [...kept], repeated: [...repeated], has_new_text: hasNewText };
  };

  return { leave, move, survey }[step]();
};
