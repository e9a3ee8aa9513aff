// The part of each action that is done inside the page. An empty answer means "nothing matches".
async (step, ...values) => {
  const TYPED = /^(text|search|url|tel|email|password|number|textarea)$/;
  const PICKED = /^(date|time|datetime-local|month|week|color|range)$/;
  const MAX_STEPS = 120;

  const queryAll = (selector, root = document) => {
    const found = [...root.querySelectorAll(selector)];
    const hosts = [...root.querySelectorAll("*")].filter((node) => node.shadowRoot instanceof ShadowRoot);
    return found.concat(...hosts.map((host) => queryAll(selector, host.shadowRoot)));
  };
  const boxOf = (element) => [...element.getClientRects()].find((box) => box.width && box.height);
  const isVisible = (element) => boxOf(element) && element.checkVisibility({ visibilityProperty: true });
  const clickable = (selector) =>
    queryAll(selector).find((element) => isVisible(element) && !element.matches(":disabled"));
  const reveal = (element) => element.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
  const isWithin = (node, element) =>
    Boolean(node) && (node === element || isWithin(node.assignedSlot ?? node.parentNode ?? node.host, element));
  const innermost = (pick, root = document) => {
    const found = pick(root);
    const inner = found?.shadowRoot && found.shadowRoot !== root && innermost(pick, found.shadowRoot);
    return inner || found;
  };
  const fireChange = (element) => {
    element.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
    element.dispatchEvent(new Event("change", { bubbles: true }));
    return { done: true };
  };
  const nextFrame = () => new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));

  // There is only one tab, so what would open another opens here.
  const stayInThisTab = (event) => {
    for (const node of event.composedPath()) {
      const element = node instanceof HTMLButtonElement || node instanceof HTMLInputElement ? node.form : node;
      if (!(element instanceof Element) || !element.matches("a, area, form")) continue;
      const own = element.getAttribute("target");
      const target = own ?? document.querySelector("base[target]")?.target;
      if (!target || /^_(self|top|parent)$/i.test(target)) continue;
      if (document.querySelector(`:is(iframe, frame)[name="${CSS.escape(target)}"]`)) continue;
      element.setAttribute("target", "_self");
      setTimeout(() => (own === null ? element.removeAttribute("target") : element.setAttribute("target", own)));
    }
  };
  // `passwords` maps each password field that was typed in to its text, which read.js leaves out.
  const notePassword = (event) => {
    const [field] = event.composedPath();
    if (field.type === "password" || passwords.has(field)) passwords.set(field, field.value);
  };
  if (!(globalThis.passwords instanceof Map)) {
    globalThis.passwords = new Map();
    globalThis.typed = new Map(); // any field that was filled, whose text layout.js leaves out
    addEventListener("input", notePassword, true);
    for (const type of ["click", "submit"]) addEventListener(type, stayInThisTab, true);
  }

  const scrollers = () => {
    const page = document.scrollingElement;
    const overflows = (element) => element.clientHeight > 0 && element.scrollHeight > element.clientHeight + 1;
    const scrolls = (element) => element === page || /auto|scroll/.test(getComputedStyle(element).overflowY);
    return queryAll("*").filter((element) => overflows(element) && scrolls(element));
  };

  const steps = {
    prepare: () => ({}),

    find: (selector) => (queryAll(selector).length ? { found: true } : {}),

    locate(selector) {
      const element = clickable(selector);
      if (!element) return {};
      reveal(element);
      const box = boxOf(element);
      const x = (Math.max(box.left, 0) + Math.min(box.right, innerWidth)) / 2;
      const y = (Math.max(box.top, 0) + Math.min(box.bottom, innerHeight)) / 2;
      const hit = innermost((root) => root.elementFromPoint(x, y));
      // Text that is shown in a slot counts as the host's.
      const onItsText = hit && hit === element.getRootNode().host && element.querySelector("slot");
      if (!isWithin(hit, element) && !onItsText) return { covered: true };
      // Input is placed in the visual viewport, which on a phone can show a part of the page.
      const { offsetLeft, offsetTop, width, height } = visualViewport;
      const point = { x: x - offsetLeft, y: y - offsetTop };
      return point.x >= 0 && point.y >= 0 && point.x < width && point.y < height ? point : { covered: true };
    },

    // For an element that the pointer cannot reach.
    click(selector) {
      const element = clickable(selector);
      if (!element) return {};
      element.focus?.();
      for (const type of ["pointerdown", "mousedown", "pointerup", "mouseup", "click"]) {
        const Kind = type.startsWith("mouse") ? MouseEvent : PointerEvent;
        const details = { bubbles: true, cancelable: true, composed: true, view: window, detail: 1 };
        element.dispatchEvent(new Kind(type, { ...details, isPrimary: true, pointerType: "mouse" }));
      }
      return { done: true };
    },

    fill(selector, text) {
      const matches = queryAll(selector);
      // A styled drop-down often hides the <select> that holds its value.
      const match = matches.find(isVisible) ?? matches.find((element) => element instanceof HTMLSelectElement);
      if (!match) return {};
      const field = (match instanceof HTMLLabelElement && match.control) || match;
      if (field.matches(":disabled")) return { unfillable: "it is disabled" };
      if (field instanceof HTMLSelectElement) {
        const options = [...field.options].filter((option) => !option.disabled);
        const chosen = options.find(({ value }) => value === text) ?? options.find(({ label }) => label === text.trim());
        if (!chosen) return { unfillable: "it has no such option" };
        field.selectedIndex = chosen.index;
        return fireChange(field);
      }
      const type = field.matches("input, textarea") ? field.type : "";
      if (!TYPED.test(type) && !PICKED.test(type) && !field.isContentEditable) {
        return { unfillable: "it is not a field for text" };
      }
      if (type === "password") passwords.set(field, text);
      typed.set(field, text);
      reveal(field);
      field.focus();
      if (field.readOnly) return { unfillable: "it is read-only" };
      if (type === "number" || PICKED.test(type)) {
        const trial = Object.assign(field.cloneNode(), { value: text });
        if (trial.value.toLowerCase() !== text.toLowerCase()) return { unfillable: `it takes a ${type}` };
      }
      if (PICKED.test(type)) return fireChange(Object.assign(field, { value: text }));
      if (type) field.select();
      else getSelection().selectAllChildren(field);
      // The text goes wherever the focus is, and it may be a password.
      const focused = innermost((root) => root.activeElement);
      const ready = focused === field || (!type && focused?.isContentEditable && isWithin(field, focused));
      return ready ? { selected: true } : { unfillable: "it does not take the focus" };
    },

    measure: () => ({
      height: scrollers().reduce((sum, element) => sum + element.scrollHeight, 0),
      elements: queryAll("*").length,
    }),

    // Screen by screen, with a frame for each, so that observers see everything go by.
    async scroll(screensBack) {
      const scrolls = scrollers().map((element) => {
        const screen = Math.min(element.clientHeight, innerHeight);
        const end = element.scrollHeight - element.clientHeight;
        const top = Math.max(0, Math.min(element.scrollTop, end - screensBack * screen));
        return { element, top, end, step: Math.max(screen * 0.9, (end - top) / MAX_STEPS) };
      });
      for (let moving = scrolls; moving.length; ) {
        for (const { element, top, end } of moving) element.scrollTo({ top: Math.min(top, end + 1), behavior: "instant" });
        await nextFrame();
        moving = moving.filter(({ top, end }) => top <= end);
        for (const scroll of moving) scroll.top += scroll.step;
      }
      await nextFrame();
      return {};
    },

    async loadImages() {
      scrollTo({ left: 0, top: 0, behavior: "instant" });
      const load = async (image) => {
        const lazy = image.loading === "lazy";
        if (lazy) image.loading = "eager";
        await image.decode().catch(() => {});
        if (lazy) image.loading = "lazy";
      };
      await Promise.all([document.fonts.ready, ...queryAll("img").map(load)]);
      return {};
    },
  };

  try {
    return await steps[step](...values);
  } catch (error) {
    if (error.name === "SyntaxError") return { badSelector: true };
    throw error;
  }
};
