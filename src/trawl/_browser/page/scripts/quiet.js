// Tells when a page has stopped building itself: no short timer or frame is due, and nothing
// that counts has happened for a moment. Clocks, tickers and animation loops do not count.
() => {
  if (top !== window) return;
  const QUIET = 50;
  const SHORT_TIMER = 500;
  const TIMER_WHILE_BLANK = 4000;
  const TIMER_DEPTH = 2;
  const FRAME_DEPTH = 8;

  const { setTimeout, requestAnimationFrame, MutationObserver, Promise, document } = window;
  const now = performance.now.bind(performance);
  const whenIdle = window.scheduler?.postTask.bind(scheduler);
  const timers = new Map();
  const frames = new Map();
  let depth = 0;
  let active = 0;

  const track = (start, stop, due, maxDepth) => {
    const native = window[start];
    window[start] = function (callback, ...rest) {
      const level = depth + 1;
      const delay = Number(rest[0]) || 0;
      if (typeof callback !== "function") return native(callback, ...rest);
      const id = native(function (...values) {
        if (due.get(id) <= SHORT_TIMER) active = now();
        const counted = due.delete(id);
        depth = counted ? level : Infinity;
        try {
          return callback.apply(this, values);
        } finally {
          depth = 0;
        }
      }, ...rest);
      if (level <= maxDepth && delay <= TIMER_WHILE_BLANK) due.set(id, delay);
      return id;
    };
    const cancel = window[stop];
    window[stop] = (id) => (due.delete(id), cancel(id));
  };
  track("setTimeout", "clearTimeout", timers, TIMER_DEPTH);
  track("setInterval", "clearInterval", timers, TIMER_DEPTH);
  track("requestAnimationFrame", "cancelAnimationFrame", frames, FRAME_DEPTH);

  // An observer first reports with the next frame.
  let awaitsFrame = false;
  for (const { prototype } of [IntersectionObserver, ResizeObserver]) {
    const { observe } = prototype;
    prototype.observe = function (...values) {
      if (!awaitsFrame) {
        awaitsFrame = true;
        requestAnimationFrame(() => setTimeout(() => ((awaitsFrame = false), (active = now()))));
      }
      return observe.apply(this, values);
    };
  }

  // An element's first changes count, and later ones only while its text keeps growing.
  let seen = new WeakMap();
  const counts = ({ target }) => {
    const element = target.nodeType === 1 ? target : (target.parentNode ?? target);
    const past = seen.get(element) ?? { changes: 0, longest: 0 };
    seen.set(element, past);
    if (++past.changes < 2) return true;
    const { length } = element.textContent ?? "";
    const grew = length > past.longest + 8;
    past.longest = Math.max(past.longest, length);
    return grew || past.changes === 2;
  };
  let observer;
  const onChanges = (records) => {
    const distinct = new Map(records.map((record) => [record.target, record]));
    if ([...distinct.values()].filter(counts).length) active = now();
  };

  const isBlank = () => {
    const texts = document.createTreeWalker(document.body ?? document, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
      const { data, parentNode } = texts.currentNode;
      if (/^(SCRIPT|STYLE|NOSCRIPT)$/.test(parentNode.nodeName)) continue;
      if (/[\p{L}\p{N}]/u.test(data.replace(/loading|please wait/gi, ""))) return false;
    }
    return true;
  };
  // The browser starts a refresh only once the page has loaded.
  const awaitsRefresh = () =>
    document.readyState !== "complete" &&
    /^\s*0\b/.test(document.querySelector("meta[http-equiv=refresh i]")?.content ?? "");
  const isBusy = () =>
    awaitsFrame ||
    frames.size > 0 ||
    [...timers.values()].some((delay) => delay <= SHORT_TIMER) ||
    (timers.size > 0 && isBlank()) ||
    awaitsRefresh();

  Object.defineProperty(window, Symbol.for("trawl.forget"), { value: () => void (seen = new WeakMap()) });
  Object.defineProperty(window, Symbol.for("trawl.quiet"), {
    value: async () => {
      observer ??= new MutationObserver(onChanges);
      observer.observe(document, { childList: true, characterData: true, subtree: true });
      active = now();
      do {
        await new Promise((wake) => setTimeout(wake, Math.max(10, active + QUIET - now())));
        // On a starved machine, time passes while the page's own tasks are still queued.
        await whenIdle?.(() => {}, { priority: "background" });
      } while (isBusy() || now() < active + QUIET);
      return isBlank();
    },
  });
};
