// The part of each action that is done inside the page. An empty answer means "nothing matches".
async (step, ...values) => {
  const TYPED = /^(text|search|url|tel|email|password|number|textarea)$/;
  const PICKED = /^(date|time|datetime-local|month|week|color|range)$/;

  const { queryAll, boxOf, isVisible, isWithin } = include("dom")();
  const clickable = (selector) =>
    (selector === null ? [globalThis.lists?.chosen] : queryAll(selector)).find(
      (element) => element && isVisible(element) && !element.matches(":disabled"),
    );
  const reveal = (element) => element.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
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

  const steps = {
    // A script may have set them.
    notePasswords() {
      for (const field of queryAll("input[type=password i]")) if (field.value) passwords.set(field, field.value);
      return {};
    },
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

    // The text is about to be typed wherever the focus is.
    type(text) {
      const field = innermost((root) => root.activeElement);
      if (field?.matches("iframe, frame")) return { selected: true };
      const isTyped = field?.matches("input, textarea") ? TYPED.test(field.type) : field?.isContentEditable;
      if (!isTyped || field.readOnly) return {};
      typed.set(field, (field.value ?? "") + text);
      return { selected: true };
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
  };

  try {
    return await steps[step](...values);
  } catch (error) {
    if (error.name === "SyntaxError") return { badSelector: true };
    throw error;
  }
};
