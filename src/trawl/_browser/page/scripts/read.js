// Reads URL, HTML and layout in one task: at once, when `selector` matches, or after `timeout` ms.
(selector, timeout, maxLength, freezes, rules) => {
  const PART = 1 << 22;

  // `closedRoots` is filled in through the DevTools protocol, which alone can reach them.
  const closed = globalThis.closedRoots instanceof Map ? closedRoots : undefined;
  const shadowOf = (element) => (element.shadowRoot instanceof ShadowRoot ? element.shadowRoot : closed?.get(element));

  const shadowRoots = (root, found = []) => {
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_ELEMENT);
    for (let node; (node = walker.nextNode()); ) {
      const shadow = shadowOf(node);
      if (shadow) shadowRoots(shadow, (found.push(shadow), found));
    }
    return found;
  };

  const doctype = () => (document.doctype && !rules.isFrame ? new XMLSerializer().serializeToString(document.doctype) : "");
  const serialise = () => {
    const root = document.documentElement;
    const start = doctype();
    const roots = shadowRoots(document);
    if (!roots.length) return start + (root?.outerHTML ?? "");
    const end = `</${root.localName}>`;
    return start + root.cloneNode().outerHTML.slice(0, -end.length) + root.getHTML({ shadowRoots: roots }) + end;
  };

  // Frameworks copy a field's value into its attribute, and may move it to a new field. The text
  // is edited and not the page, which later actions may need. `passwords` comes from actions.js.
  const withoutPasswords = (html) => {
    const { passwords } = globalThis;
    if (!(passwords instanceof Map) || !passwords.size) return html;
    const texts = new Set([...passwords.values()].filter(Boolean));
    const without = (unwanted, tag) => tag.replace(/ ([^\s=]+)="[^"]*"/g, (all, name) => (name === unwanted ? "" : all));
    for (const root of [document, ...shadowRoots(document)]) {
      for (const field of root.querySelectorAll("input[value]")) {
        if (!passwords.has(field) && !texts.has(field.getAttribute("value"))) continue;
        // In XHTML, an element has its namespace spelled out only when it is serialised alone.
        for (const tag of [field.outerHTML, without("xmlns", field.outerHTML)]) {
          html = html.replaceAll(tag, () => without("value", tag));
        }
      }
    }
    return html;
  };

  // A page that has been read would go on being styled and laid out, and might navigate
  // just as the tab is given its next URL.
  globalThis.freeze = () => {
    const hide = () => {
      const sheet = new CSSStyleSheet();
      sheet.replaceSync(":root{display:none!important}");
      document.adoptedStyleSheets = [sheet];
    };
    // For a page at rest that only adds a frame, and its tab has usually moved on by then.
    if (!rules.isSettled) hide();
    else if (!rules.keepsApp) setTimeout(hide, 250);
    const stay = (event) => event.preventDefault();
    window.navigation?.addEventListener("navigate", stay);
    globalThis.thaw = () => window.navigation?.removeEventListener("navigate", stay);
  };

  const layOut = () => {
    try {
      return include("layout")(rules, shadowOf);
    } catch (error) {
      if (error instanceof RangeError) return { layout: null, frames: [] }; // thousands of levels deep
      throw error;
    }
  };

  // One huge reply would hold up every other tab on the link.
  const split = (text) => {
    const parts = [];
    for (let start = 0, end; start < text.length; start = end) {
      end = start + PART + (text.codePointAt(start + PART - 1) > 0xffff);
      parts.push(text.slice(start, end));
    }
    return parts;
  };

  const read = (matched) => {
    const url = location.href;
    const html = rules.isFrame ? "" : withoutPasswords(serialise()).toWellFormed();
    if (html.length > maxLength) return { tooLarge: true };
    const { layout, frames } = layOut();
    globalThis.shownFrames = frames;
    // Frames have yet to be read, and have no layout once the page is frozen.
    if (matched && freezes && !frames.length) freeze();
    const texts = (globalThis.texts = [html, layout === null ? "" : doctype() + layout.toWellFormed()].map(split));
    const [starts, counts] = [texts.map(([start]) => start ?? ""), texts.map(({ length }) => length)];
    return { url, matched, encoding: document.characterSet, starts, counts, frames: frames.length };
  };

  const select = include("select");
  const matchesIn = (root) => select(selector, root).length > 0;
  try {
    if (!selector || matchesIn(document)) return read(true);
  } catch (error) {
    if (error.name === "SyntaxError") return { badSelector: true };
    throw error;
  }
  const matchesAnywhere = () => [document, ...shadowRoots(document)].some(matchesIn);
  if (!timeout) return read(matchesAnywhere());

  return new Promise((resolve) => {
    const finish = (matched) => {
      observer.disconnect();
      clearInterval(poll);
      clearTimeout(timer);
      resolve(read(matched));
    };
    const observer = new MutationObserver(() => matchesIn(document) && finish(true));
    observer.observe(document, { childList: true, subtree: true, attributes: true });
    // The observer sees neither into shadow roots nor states such as :checked.
    const poll = setInterval(() => matchesAnywhere() && finish(true), 200);
    const timer = setTimeout(finish, timeout, false);
  });
};
