// While a tab is hidden it gets no frames, and so no layout or paint but what a script measures.
// This keeps the page from noticing, and tells when it needs real frames: see drawing.py.
() => {
  const FRAME = 16;

  const { setTimeout, requestAnimationFrame: request, cancelAnimationFrame: cancel, MutationObserver, Promise } = window;
  const now = performance.now.bind(performance);
  const { get: hidden } = Object.getOwnPropertyDescriptor(Document.prototype, "hidden");
  const isHidden = () => hidden.call(document);
  for (const [name, value] of Object.entries({ hidden: false, visibilityState: "visible" })) {
    Object.defineProperty(Document.prototype, name, { get: () => value });
  }
  addEventListener("visibilitychange", (event) => event.stopImmediatePropagation(), true);

  const callbacks = new Map();
  let isDue = false;
  let hasAnimated = false;
  // Asking for the animations applies the styles, which starts transitions as a frame would.
  const noteAnimations = () => (hasAnimated ||= document.getAnimations().some(({ effect }) => effect?.getTiming().iterations !== Infinity));
  const tick = () => {
    isDue = false;
    if (isHidden()) {
      for (const id of [...callbacks.keys()]) {
        try {
          cancel(id);
          callbacks.get(id)?.(now());
        } catch (error) {
          reportError(error);
        }
      }
      noteAnimations();
    }
    if (callbacks.size) schedule();
  };
  const schedule = () => (isDue ||= Boolean(setTimeout(tick, FRAME)));
  window.requestAnimationFrame = (callback) => {
    if (typeof callback !== "function") return request(callback);
    const once = (time) => callbacks.delete(id) && callback(time);
    const id = request(once);
    callbacks.set(id, once);
    schedule();
    return id;
  };
  window.cancelAnimationFrame = (id) => (callbacks.delete(id), cancel(id));
  new MutationObserver(() => hasAnimated || schedule()).observe(document, { childList: true, subtree: true, attributeFilter: ["class", "style", "hidden", "open"] });

  const observed = new Map(); // each observer's targets
  for (const { prototype } of [IntersectionObserver, ResizeObserver, PerformanceObserver]) {
    const after = (name, note) => {
      const native = prototype[name];
      if (!native) return;
      prototype[name] = function (...values) {
        const result = native.apply(this, values);
        note(this, values[0]);
        return result;
      };
    };
    after("observe", (observer, target) => observed.set(observer, (observed.get(observer) ?? new Set()).add(target)));
    after("unobserve", (observer, target) => observed.get(observer)?.delete(target));
    after("disconnect", (observer) => observed.delete(observer));
  }
  const observes = () => [...observed.values()].some((targets) => [...targets].some((target) => target.isConnected !== false));

  const { animate } = Element.prototype;
  Element.prototype.animate = function (...values) {
    hasAnimated = true;
    return animate.apply(this, values);
  };

  // A scroll's event comes with a frame. Asking for the position would cost a layout.
  let hasScrolled = false;
  const noteScrolls = (owner, name, isNone) => {
    const native = owner[name];
    owner[name] = function (...values) {
      hasScrolled ||= !isNone?.(...values);
      return native.apply(this, values);
    };
  };
  const isTop = (first, top) => !(top ?? first?.top);
  for (const owner of [window, Element.prototype]) for (const name of ["scroll", "scrollTo", "scrollBy"]) noteScrolls(owner, name, isTop);
  noteScrolls(Element.prototype, "scrollIntoView");

  Object.defineProperty(window, Symbol.for("trawl.undrawn"), {
    value: {
      needsDrawing: () => isHidden() && (observes() || noteAnimations() || hasScrolled || window.length > 0),
      nextFrame: () => new Promise((drawn) => request(() => setTimeout(drawn, 0, true))),
      forget: () => void (hasAnimated = hasScrolled = false),
    },
  });
};
