// Writes down what the browser shows, as the marked HTML that trawl/_content/layout.py reads.
// `layout` is null if the document's own HTML says it all. Each of `frames` has a numbered comment
// in it, where that frame's layout belongs.
({ byTag, openable, openers, isFrame }, shadowOf) => {
  const HTML = "http://www.w3.org/1999/xhtml";
  const VOID = /^(area|base|br|col|embed|frame|hr|img|input|link|meta|param|source|track|wbr)$/;
  const RAW = /^(script|style|xmp|noscript|noembed|noframes)$/;
  const METADATA = /^(script|style|link|meta|base|title|noscript)$/;
  const ADDRESSES = /^(href|src|action|poster|cite|data-src)$/;
  const TABLE_PARTS = /^(caption|colgroup|col|thead|tbody|tfoot|tr|td|th)$/;
  const TEXT_FIELDS = /^(text|search|url|tel|email|number|date|time|datetime-local|month|week|textarea)$/;
  const ICON_FONT = /icon|awesome|symbols|glyph|etmodules|fontello|icomoon/i;
  const ANIMATED = /\b(wow|aos|anim|reveal|fade|slide|elementor-invisible)|opacity/i;
  const WORD = /[\p{L}\p{N}\p{Sc}%]/u;
  const PRICE = /^\p{Sc}?\s?\d[\d,.]*[.,]\d\d\s?\p{Sc}?$/u;
  const SMALLEST_FRAME = 10;

  // A script can build trees that the HTML parser would take apart, such as a link in a link.
  const HEADING = ":is(h1,h2,h3,h4,h5,h6)";
  const BLOCK = Object.keys(byTag).filter((tag) => byTag[tag] === "block" && !/option|textarea/.test(tag));
  const MISNESTED = `a:has(a), form:has(form), button:has(button), p:has(${BLOCK}), ${HEADING}:has(>${HEADING}),
    li:has(>li, >:not(ul,ol) li), :is(dd,dt):has(dd,dt), table:has(>:not(caption,colgroup,thead,tbody,tfoot),
    >:is(thead,tbody,tfoot)>:not(tr), >*>tr>:not(td,th))`;

  const isXml = document.contentType !== "text/html";
  const isStyled = document.documentElement?.namespaceURI === HTML;
  // lists.js sets this for one read, while it collects a list.
  const marksOf = globalThis.marksOf instanceof Function ? globalThis.marksOf : null;
  globalThis.marksOf = null;
  const frames = [];
  const misnested = new Set();
  const openedIds = new Set();
  const secrets = new Set(globalThis.typed instanceof Map ? typed.values() : []);

  const escaped = (text) => text.replace(/[&<>"]/g, (mark) => `&#${mark.charCodeAt(0)};`);
  const absolute = (url) => URL.parse(url, document.baseURI)?.href ?? url;
  const isPassword = (field) => field.type === "password" || /-password/.test(field.autocomplete);

  const survey = (root) => {
    for (const element of root.querySelectorAll(MISNESTED)) misnested.add(element);
    for (const field of root.querySelectorAll("input")) if (isPassword(field)) secrets.add(field.value);
    for (const opener of root.querySelectorAll(openers.map((name) => `[${name}${name === "href" ? '^="#"' : ""}]`))) {
      for (const name of openers) for (const id of opener.getAttribute(name)?.split(/[\s#]/) ?? []) openedIds.add(id);
    }
    openedIds.delete("");
  };

  const isHidden = (element, tag, style, display) => {
    // The style of a child that no slot takes is empty.
    if (display === "none" || !display) return true;
    // An old announcement to a screen reader, such as "Loading".
    if (element.hasAttribute("aria-live") && style.overflow === "hidden" && element.offsetWidth <= 1) return true;
    // A heading's permalink, or the field behind a styled one. Other transparent things fade in.
    const isHelper = tag === "a" ? element.hash && element.text.length < 2 : tag === "input";
    if (isHelper && style.opacity === "0" && !/checkbox|radio/.test(element.type)) return true;
    if (tag === "span" && !element.firstElementChild && style.fontSize === "0px") return true;
    if (style.visibility === "visible") return false;
    // What an animation brings in as the reader scrolls is content.
    if (ANIMATED.test(`${element.getAttribute("class")} ${element.getAttribute("style")}`)) return false;
    return ![...element.querySelectorAll("*")].some((inner) => getComputedStyle(inner).visibility === "visible");
  };
  const canBeOpened = (element) => openedIds.has(element.getAttribute("id")) || element.matches(openable);

  // Such as "$", "19" and ".99" in a row.
  const isSplitPrice = ({ textContent, children }) =>
    children.length <= 4 && PRICE.test(textContent.trim()) && !/\d \d/.test([...children].map((part) => part.textContent).join(" "));

  // One of layout.py's displays, or "spaced": in the line, but apart from its neighbours.
  const displayOf = (element, tag, style, display, parent) => {
    const usual = byTag[tag] ?? "inline";
    if (usual !== "inline") return display === "inline" && tag === "div" ? display : usual;
    if (/^(inline|contents|ruby|math|none)/.test(display)) return usual;
    if (!element.firstChild && !shadowOf(element)) return usual;
    if (display === "table-cell") return "cell";
    if (parent.display.endsWith("flex") && element.parentElement && isSplitPrice(element.parentElement)) return usual;
    if (style.float !== "none") return element.textContent.length === 1 ? usual : "spaced"; // a drop cap
    if (/absolute|fixed/.test(style.position) || parent.display.startsWith("inline-")) return "spaced";
    return parent.display === "flex" && parent.flexDirection.startsWith("row") ? "cell" : "block";
  };

  // Badges and links are often set apart by margins alone.
  const gapTo = (neighbour, style, side, edge) => {
    while (neighbour?.nodeType === Node.COMMENT_NODE) neighbour = edge ? neighbour.previousSibling : neighbour.nextSibling;
    if (!neighbour || (neighbour.nodeType === Node.TEXT_NODE && !WORD.test(neighbour.data.at(edge) ?? ""))) return "";
    return parseFloat(style[`margin${side}`]) + parseFloat(style[`padding${side}`]) >= 3 ? " " : "";
  };

  // Shops also raise cents by their position.
  const isRaisedCents = (element, tag, style) =>
    (tag === "span" || tag === "small") &&
    /^\d\d$/.test(element.firstChild?.data) &&
    /\d$/.test(element.previousSibling?.textContent) &&
    (/top/.test(style.verticalAlign) || (style.position === "relative" && parseFloat(style.top) < 0));

  const generated = (element, pseudo) => {
    const style = getComputedStyle(element, pseudo);
    const { content } = style;
    if (!content.includes('"') || /counters?\(/.test(content)) return "";
    if (style.display === "none" || style.visibility !== "visible" || style.opacity === "0") return "";
    const tokens = content.match(/url\("(?:[^"\\]|\\.)*"\)|"(?:[^"\\]|\\.)*"|\//g);
    const text = tokens
      .slice(0, tokens.includes("/") ? tokens.indexOf("/") : undefined) // after it comes the alternative text
      .filter((token) => token[0] === '"')
      .map((token) => token.slice(1, -1).replace(/\\[\da-f]{1,6} ?|\\(.)/g, (_, mark) => mark ?? " "))
      .join("")
      .replace(/\p{Co}/gu, "");
    if (!(WORD.test(text) || /^\s*[,:;()+−-]\s*$/.test(text)) || ICON_FONT.test(style.fontFamily)) return "";
    if (!WORD.test(text) && !element.firstChild) return "";
    const isApart = style.display !== "inline" || parseFloat(style.marginLeft) + parseFloat(style.marginRight) >= 3;
    return escaped(isApart ? ` ${text} ` : text);
  };

  // What a field shows, where its attributes say otherwise. What was typed may be a secret.
  const fieldState = (field, tag) => {
    if (tag === "option") {
      const isDefault = field.defaultSelected || (field.index === 0 && !field.closest("select:is([multiple], :has([selected]))"));
      if (field.selected) return isDefault ? {} : { selected: "" };
      return field.defaultSelected ? { selected: null } : {};
    }
    if (/checkbox|radio/.test(field.type)) {
      return field.checked === field.defaultChecked ? {} : { checked: field.checked ? "" : null };
    }
    const isSecret = (text) => text && secrets.has(text);
    if (isPassword(field) || isSecret(field.defaultValue)) return field.defaultValue ? { value: null } : {};
    const wasTyped = (globalThis.typed instanceof Map && typed.has(field)) || isSecret(field.value);
    if (wasTyped) return field.defaultValue === field.value && field.value ? { value: null } : {};
    return TEXT_FIELDS.test(field.type) && field.value !== field.defaultValue ? { value: field.value } : {};
  };

  const startTag = (element, name, changes) => {
    let tag = `<${name}`;
    for (const { name, value } of attributesOf.call(element)) {
      if (name in changes || /[\s"'<>/=]/.test(name)) continue;
      let text = value;
      if (isFrame && ADDRESSES.test(name)) text = absolute(value);
      if (isFrame && name.endsWith("srcset")) text = value.replace(/(?<=^\s*|,\s+|\d[wx],)\S*[^\s,]/g, absolute);
      tag += ` ${name}="${escaped(text)}"`;
    }
    for (const name in changes) if (changes[name] !== null) tag += ` ${name}="${escaped(changes[name])}"`;
    return `${tag}>`;
  };
  // A form's fields hide its properties of the same name.
  const attributesOf = Object.getOwnPropertyDescriptor(Element.prototype, "attributes").get;

  const sourceOf = (node, isRaw) => {
    if (node.nodeType === Node.ELEMENT_NODE) return node.outerHTML;
    if (node.nodeType !== Node.TEXT_NODE && node.nodeType !== Node.CDATA_SECTION_NODE) return "";
    return isRaw ? node.data.replace(/<\//g, "<\\/") : escaped(node.data);
  };

  // The functions that write return null for "as in the HTML".
  const writeChildren = (parent, context, always) => {
    let written = null;
    for (let child = parent.firstElementChild; child; child = child.nextElementSibling) {
      const text = write(child, context);
      if (text !== null) (written ??= new Map()).set(child, text);
    }
    if (!written && !always) return null;
    let html = "";
    for (let node = parent.firstChild; node; node = node.nextSibling) {
      html += written?.get(node) ?? sourceOf(node, RAW.test(context.tag));
    }
    return html;
  };

  // `outer.style` is null inside what is hidden, where styles are slow to get and do not matter.
  const write = (element, outer) => {
    const tag = element.localName;
    if (isFrame && METADATA.test(tag)) return "";
    const isField = /^(input|textarea|option)$/.test(tag) && element.namespaceURI === HTML;
    const isFrameOwner = tag === "iframe" || tag === "frame" || (tag === "object" && element.contentWindow);
    const changes = isField ? fieldState(element, tag) : {};
    let style = outer.style && (byTag[tag] !== "none" || isFrameOwner) ? getComputedStyle(element) : null;
    const computed = style?.display; // each read of a style is slow
    let before = "", after = "", start = "", end = "", inner = null;
    let { inCode } = outer;

    if (style && !/^(html|body)$/.test(tag) && isHidden(element, tag, style, computed)) {
      if (isFrameOwner || !canBeOpened(element)) {
        if (element.firstChild || shadowOf(element) || tag === "img" || (isField && element.type !== "hidden")) {
          changes["trawl-display"] = "none";
        }
        style = null;
      } else changes["trawl-display"] = byTag[tag] ?? "block";
    }
    if (marksOf) Object.assign(changes, marksOf(element, style));
    if (element.namespaceURI !== HTML || /^(select|video|audio|canvas)$/.test(tag)) style = null;

    if (style && isFrameOwner) {
      if (Math.min(element.offsetWidth, element.offsetHeight) >= SMALLEST_FRAME) {
        changes["trawl-display"] = "block";
        inner = `<template shadowrootmode="open"><!--trawl-frame ${frames.push(element) - 1}--></template>`;
      }
    } else if (style) {
      const display = changes["trawl-display"] ?? displayOf(element, tag, style, computed, outer.style);
      const seemsHidden = element.hasAttribute("hidden") || /none|hidden/i.test(element.getAttribute("style") ?? "");
      if (display === "spaced") before = after = inCode ? "" : " ";
      const shown = display === "spaced" ? "inline" : display;
      if (seemsHidden || shown !== (byTag[tag] ?? "inline")) changes["trawl-display"] = shown;
      if (display === "inline" && !inCode && /^(span|a|label|button|time|small|div)$/.test(tag) && element.firstChild) {
        before = gapTo(element.previousSibling, style, "Left", -1);
        after = gapTo(element.nextSibling, style, "Right", 0);
      }
      if (style.textDecorationLine.includes("line-through")) changes["trawl-role"] = "del";
      else if (tag === "span" && /^su(per|b)$/.test(style.verticalAlign)) changes["trawl-role"] = style.verticalAlign.slice(0, 3);
      else if (isRaisedCents(element, tag, style)) changes["trawl-role"] = "sup";
      inCode ||= tag === "pre";
      if (!inCode && !isField && style.whiteSpaceCollapse.match(/preserve|break-spaces/)) {
        const hasLines = (node) => node.nodeType === Node.TEXT_NODE && node.data.includes("\n");
        const isMultiline = element.childElementCount > 1 || element.textContent.trim().includes("\n");
        inCode = display === "block" && isMultiline && /mono|courier|consol|menlo/i.test(style.fontFamily);
        if (inCode) changes["trawl-spaces"] = "code";
        else if ([...element.childNodes].some(hasLines)) changes["trawl-spaces"] = "text";
      }
      if (/^(i|span)$/.test(tag) && /icon|symbol/.test(element.className) && ICON_FONT.test(style.fontFamily)) {
        if (element.firstChild && !element.firstElementChild) changes["trawl-display"] = "none"; // a ligature
      } else if (!inCode && !VOID.test(tag) && tag !== "html") {
        start = generated(element, "::before");
        end = generated(element, "::after");
      }
    }
    if (tag === "textarea" && "value" in changes) [inner, changes.value] = [`\n${escaped(changes.value ?? "")}`, null];

    const isInTable = /^(table|colgroup|thead|tbody|tfoot|tr)$/.test(outer.tag) && !outer.isRenamed;
    const isRenamed =
      misnested.has(element) ||
      (TABLE_PARTS.test(tag) && !isInTable) ||
      (isFrameOwner && inner !== null) ||
      /^(frameset|frame)$/.test(tag) ||
      (isFrame && tag === "body");
    const shadow = shadowOf(element);
    let isChanged = isXml || isFrame || isRenamed || Boolean(shadow || start || end) || inner !== null;
    for (const _ in changes) isChanged = true;

    const context = { tag, style: style && computed === "contents" ? outer.style : style, inCode, isRenamed };
    if (inner === null && tag === "template") inner = isChanged ? element.innerHTML : null;
    else inner ??= writeChildren(element, context, isChanged);
    if (inner === null) return before || after ? before + element.outerHTML + after : null;
    if (shadow) {
      survey(shadow);
      inner = `<template shadowrootmode="open">${start}${writeChildren(shadow, context, true)}${end}</template>${inner}`;
    } else inner = start + inner + end;
    if (isRenamed) changes["trawl-tag"] = tag === "body" ? "div" : tag;
    const name = isRenamed ? "trawl-tag" : tag;
    return before + startTag(element, name, changes) + (VOID.test(name) ? "" : `${inner}</${name}>`) + after;
  };

  if (!isStyled) return { layout: null, frames };
  survey(document);
  const root = isFrame ? document.body : document.documentElement;
  const outer = { tag: "", style: getComputedStyle(document.documentElement), inCode: false, isRenamed: false };
  return { layout: root && write(root, outer), frames };
};
