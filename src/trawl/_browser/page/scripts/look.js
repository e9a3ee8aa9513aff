// Says how far a page looks to have come: see `Look` in appearance.py. `shownFrames` gets the
// frames that a reader sees.
() => {
  const ENOUGH_LETTERS = 400;
  const THIN = 80;
  const MOST_NODES = 50000;
  const MOST_FRAMES = 8;
  const LONG_LIST = 8;

  const AROUND_CONTENT = `nav, header, footer, aside, button, h1, h2, h3, [role=navigation], [role=banner], [role=contentinfo],
    .navbar, .footer, #footer`;
  const QUOTED = "a, pre, code, kbd, samp, q, blockquote, nav, th, label, option, textarea";
  const LOADING = `loading|please wait|wird geladen|lädt|bitte warten|chargement|veuillez patienter|cargando|carregando|
    caricamento|laden|laddar|laster|indlæser|ladataan|ładowanie|načítání|betöltés|yükleniyor|загрузка|завантаження|
    加载中|載入中|正在加载|読み込み中|로딩 ?중|불러오는 중|جاري التحميل|טוען|đang tải|memuat`.replace(/\n\s*/g, "");
  const WORKING = "fetching|retrieving|connecting|initiali[sz]ing|searching|processing|preparing|running|redirecting|waiting|one moment|just a";
  const UNDER_WAY = new RegExp(`^(.{0,20}(${LOADING})|(${WORKING})).*(…|\\.\\.\\.)[\\s\\d%]*$|(please wait|one moment)[.!]?$`, "i");
  const BARE = new RegExp(`^(${LOADING})[\\s\\d%.!]*$`, "i");
  const VAGUE = new RegExp(`^((${LOADING}|fetching)( \\S+){1,3}|…|\\.\\.\\.)$`, "i");
  const UNFILLED = /^\{\{[^{}]+\}\}$/;
  const APOLOGY = /(failed|unable) to (load|fetch)|(could|can) ?n[o']t (be )?load|error (loading|fetching)|went wrong|(network|application) error|error (has )?occurred|bad gateway|service unavailable|internal server error|gateway time-?out/i;
  const SPINNERS = `[aria-busy=true], [role=progressbar]:not([aria-valuenow]), progress:indeterminate,
    [class*=spin i], [class*=skeleton i], [class*=shimmer i], [class*=load i], .placeholder-glow, .animate-pulse,
    [data-testid*=spinner i], [data-testid*=skeleton i], [aria-label$='...'], [aria-label$='…'], [aria-label=loading i]`;
  const SPINNER_CLASS = /spinner|skeleton|shimmer|(^|[\s_-])(spin|(pre)?loader|loading)($|[\s_-])/i;
  const SPINNER_IMAGE = /(spinner|loader|loading)[\w-]*\.(gif|svg)$/i;
  const CONTAINERS = `main, tbody, ul, ol, table, [role=list], [role=grid], [role=feed], [role=main],
    :is(div, section, article, p, span, pre, td, dd, dl)[id], :not(:defined),
    :is(div, section):is([class*=list], [class*=result], [class*=items], [class*=content], [class*=grid], .app, .root)`;
  const NEVER_CONTENT = /toast|modal|portal|overlay|popup|dialog|tooltip|snackbar|announc|alert|error|anchor|\bads?\b|gpt|cookie|consent/i;

  const isShown = (element, options) =>
    element.checkVisibility({ visibilityProperty: true, ...options }) ||
    (getComputedStyle(element).display === "contents" && (!element.parentElement || isShown(element.parentElement)));
  const isLarger = (element, side) => {
    const { width, height, right, bottom } = element.getBoundingClientRect();
    return Math.min(width, height) >= side && right > 0 && bottom + scrollY > 0;
  };
  const isOpaque = (element) => isShown(element, { opacityProperty: true });

  const look = { letters: 0, size: 0, is_blank: true, has_scripts: document.scripts.length > 0 };
  globalThis.shownFrames = [];
  if (!document.body && document.readyState === "loading") return { look: { ...look, has_gap: true }, frames: 0 };
  if (!document.body || !/html/.test(document.contentType)) return { look: { ...look, is_blank: false }, frames: 0 };

  // "Loading" may also be a heading or a word in a sentence.
  const standsAlone = (text, parent) => {
    const isInline = getComputedStyle(parent).display === "inline";
    const around = (isInline && parent.parentElement) || parent;
    const rest = [...around.childNodes].filter((node) => node.nodeType === Node.TEXT_NODE && node.data.trim() !== text);
    if (parent.closest(QUOTED) || rest.map(({ data }) => data.trim()).join("").length >= 30) return false;
    // What was announced to a screen reader stays, in a box of one pixel.
    return isOpaque(parent) && isLarger(parent, 2) && isLarger(parent.closest("[aria-live]") ?? parent, 2);
  };
  const isList = (element) => {
    const rows = [...(element?.children ?? [])].slice(1, LONG_LIST);
    const isRow = ({ localName, className, textContent }) =>
      localName !== "p" && localName === rows[0].localName && className === rows[0].className && textContent.trim();
    return rows.length === LONG_LIST - 1 && rows.every(isRow);
  };
  // Below a long list, it asks for a scroll, and no wait would remove it.
  const endsAList = (element) => {
    if (element.getBoundingClientRect().top < innerHeight) return false;
    while (element.parentElement?.childElementCount === 1) element = element.parentElement;
    const isLastRow = !element.nextElementSibling && isList(element.parentElement);
    const before = element.previousElementSibling;
    return isLastRow || isList(before) || isList(before?.lastElementChild);
  };
  const notePlaceholder = (name, element) => {
    if (look.placeholder) return;
    if (endsAList(element)) look.list_end ??= name;
    else look.placeholder ??= name;
  };
  let vague;
  const isPlaceholder = (text, parent) => {
    const isBare = BARE.test(text);
    const isClear = UNDER_WAY.test(text) || UNFILLED.test(text) || (isBare && !parent.closest("h1,h2,h3,h4,h5,h6,li,dt,td"));
    const isVague = VAGUE.test(text) && !parent.closest("button"); // a pager has "…" among its buttons
    if (!(isClear || isBare || isVague) || !standsAlone(text, parent)) return false;
    if (!isClear && parent.closest("h1") && document.title.includes(text)) return false;
    if (isClear || parent.closest("[role=status], [class*=loading i]")) notePlaceholder(`"${text}"`, parent);
    else vague ??= `"${text}"`;
    return true;
  };
  const main = [...document.querySelectorAll("main, [role=main]")].filter((element) => isShown(element));
  const isContent = (element) =>
    !element.closest(AROUND_CONTENT) &&
    (!main.length || element.getRootNode() !== document || main.some((one) => one.contains(element)));
  // Navigation is often a row of links in plain `div`s.
  const lettersOf = (text, parent) => Math.ceil(text.replace(/[^\p{L}\p{N}]/gu, "").length / (parent.closest("a") ? 4 : 1));
  const onText = ({ data, parentNode }) => {
    const parent = parentNode instanceof ShadowRoot ? parentNode.host : parentNode;
    if (/^(script|style|noscript|title)$/.test(parent.localName)) return;
    const text = data.trim().toWellFormed();
    if (!text) return;
    look.size += text.length;
    if (text.length <= 60 && isPlaceholder(text, parent)) look.is_blank = false;
    else if (look.letters < ENOUGH_LETTERS && isShown(parent)) {
      look.is_blank = false;
      if (text.length <= 120 && APOLOGY.test(text) && !parent.closest(QUOTED)) look.apology ??= `"${text}"`;
      else if (isContent(parent)) look.letters += lettersOf(text, parent);
    }
  };

  const roots = [document.body, document.body.shadowRoot].filter(Boolean);
  let nodes = 0;
  for (const root of roots) {
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_ELEMENT | NodeFilter.SHOW_TEXT);
    for (let node; nodes++ < MOST_NODES && (node = walker.nextNode()); ) {
      if (node.nodeType === Node.TEXT_NODE) onText(node);
      else if (node.shadowRoot instanceof ShadowRoot) roots.push(node.shadowRoot);
    }
  }
  const all = (selector) => roots.flatMap((root) => [...root.querySelectorAll(selector)]);

  const saysLoading = (text) => UNDER_WAY.test(text) || BARE.test(text);
  const isSpinner = (element) => {
    const text = element.textContent.trim();
    if (element.ariaBusy === "true") return text.length < THIN;
    if (element.matches("[role=progressbar], progress")) return isLarger(element, 2);
    // A dot that pulses is a badge.
    if (element.matches(".animate-pulse")) return !text && element.offsetWidth >= 40 && !element.matches(".absolute");
    const isNamed = SPINNER_CLASS.test(`${element.getAttribute("class")} ${element.getAttribute("data-testid")}`);
    // A wrapper may keep such a name once it holds the content.
    const isEmpty = !text || saysLoading(text) || (text.length < 20 && element.matches(".loading, .loader, .spinner"));
    return (isNamed || saysLoading(element.ariaLabel) || element.matches(".placeholder-glow")) && isEmpty && isLarger(element, 8);
  };
  // Generated class names say nothing, but a logo turns more slowly than a spinner.
  const isSpinning = ({ effect }) => {
    const { iterations, duration } = effect.getTiming();
    const turns = ({ transform, rotate }) => /\b3(59|60)deg|\b1turn/.test(`${transform} ${rotate}`);
    return iterations === Infinity && duration <= 2000 && effect.getKeyframes().some(turns) && !effect.target.textContent.trim();
  };
  // An image that loads lazily has the same `src`, and its own in a `data-` attribute.
  const isSpinnerImage = (image) =>
    (SPINNER_IMAGE.test(image.src) || UNDER_WAY.test(image.alt)) && !Object.keys(image.dataset).length && !image.srcset;
  // With images off, the box that stands in for one may stay for ever.
  const standsForContent = (element) =>
    !element.closest("a, picture, input, .ui-spinner") &&
    isOpaque(element) &&
    !element.querySelector("img, input, canvas, video, iframe, a, button") &&
    [null, element].includes(element.parentNode.querySelector(":scope > :is(img, picture, video, input)"));
  const findSpinner = () =>
    all(SPINNERS).find((element) => element.localName !== "img" && isSpinner(element) && standsForContent(element)) ??
    all("img:is([src$='.gif'], [src$='.svg'])").filter(isSpinnerImage).find(standsForContent) ??
    document.getAnimations().filter(isSpinning).map(({ effect }) => effect.target).find(standsForContent);
  if (look.letters < THIN) look.placeholder ??= vague;
  const spinner = !look.placeholder && findSpinner();
  if (spinner) notePlaceholder("a spinner", spinner);

  const isGap = (element) =>
    !element.firstElementChild &&
    !element.shadowRoot &&
    !element.textContent.trim() &&
    !NEVER_CONTENT.test(`${element.localName} ${element.id} ${element.className}`) &&
    !element.closest("nav, header, footer, button, a, [aria-hidden=true]") &&
    isShown(element);
  look.has_gap = /\p{L}/u.test(vague ?? "") || all(CONTAINERS).some(isGap);

  if (!look.letters) {
    const isMedia = (element) => isShown(element) && (element.localName !== "svg" || isLarger(element, 100));
    const media = all("img, svg, canvas, video, audio, embed, object, input, select, textarea").filter(isMedia);
    look.has_media = media.some(isContent);
    look.is_blank &&= !media.length && !look.placeholder;
  }

  const frames = all("iframe, frame, object").filter((frame) => frame.contentWindow && isShown(frame) && isLarger(frame, 10));
  for (const frame of frames) {
    // It would load once a reader scrolled there. The attribute goes back, for `html`.
    if (frame.loading !== "lazy" || URL.parse(frame.src)?.hostname !== location.hostname) continue;
    const written = frame.getAttribute("loading");
    frame.loading = "eager";
    frame.setAttribute("loading", written);
  }
  globalThis.shownFrames = frames.slice(0, MOST_FRAMES);
  return { look, frames: shownFrames.length };
};
