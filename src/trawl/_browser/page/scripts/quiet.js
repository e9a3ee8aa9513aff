// Tells when a page has stopped building itself: no short timer or frame is due, and nothing
// that counts has happened for a moment. Clocks, tickers and animation loops do not count.
// It then says what else the scripts are doing: see `Activity` in appearance.py.
() => {
  if (top !== window) return;
  const QUIET = 50;
  const SHORT_TIMER = 500;
  const LONGEST_TIMER = 30000;
  const LONGEST_REFRESH = 10; // seconds
  const LONGEST_WAIT = 1000;
  const MOST_KEPT = 20;
  const TIMER_DEPTH = 2;
  const FRAME_DEPTH = 8;

  const { setTimeout, requestAnimationFrame, MutationObserver, Promise, document } = window;
  const now = performance.now.bind(performance);
  const whenIdle = window.scheduler?.postTask.bind(scheduler);
  const timers = new Set();
  const frames = new Set();
  const scheduled = { timers: new Set(), frames: new Set() }; // also those that are not soon due
  let depth = 0;
  let active = 0;

  const track = (start, stop, due, all, maxDepth) => {
    const native = window[start];
    window[start] = function (callback, ...rest) {
      const level = depth + 1;
      const delay = Number(rest[0]) || 0;
      if (typeof callback !== "function") return native(callback, ...rest);
      const id = native(function (...values) {
        const counted = due.delete(id);
        if (counted) active = now();
        if (start !== "setInterval") all.delete(id);
        depth = counted ? level : Infinity;
        try {
          return callback.apply(this, values);
        } finally {
          depth = 0;
        }
      }, ...rest);
      if (level <= maxDepth && delay <= SHORT_TIMER) due.add(id);
      if (delay <= LONGEST_TIMER) all.add(id);
      return id;
    };
    const cancel = window[stop];
    window[stop] = (id) => (due.delete(id), all.delete(id), cancel(id));
  };
  track("setTimeout", "clearTimeout", timers, scheduled.timers, TIMER_DEPTH);
  track("setInterval", "clearInterval", timers, scheduled.timers, TIMER_DEPTH);
  track("requestAnimationFrame", "cancelAnimationFrame", frames, scheduled.frames, FRAME_DEPTH);

  const { clearTimeout } = window;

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

  const size = () => document.body?.textContent.length ?? 0;
  const channels = [];
  const watch = (name, kind, send) => {
    const Native = window[name];
    const sent = new WeakMap();
    const construct = (target, values, subclass) => {
      const object = Reflect.construct(target, values, subclass);
      const channel = { kind, url: object.url ?? URL.parse(values[0], document.baseURI)?.href ?? "", asked: now() };
      if (channels.push(channel) > MOST_KEPT) channels.shift();
      sent.set(object, channel);
      const port = object.port ?? object;
      port.addEventListener("message", () => ((channel.asked = null), (channel.sizeWhenHeard ??= size())));
      object.addEventListener("error", () => (channel.hasFailed = channel.sizeWhenHeard === undefined));
      object.addEventListener("close", () => (channel.isClosed = true));
      return object;
    };
    if (Native) window[name] = new Proxy(Native, { construct });
    if (Native) Native.prototype.constructor = window[name];
    const after = (method, note) => {
      const native = Native?.prototype[method];
      if (!native) return;
      Native.prototype[method] = function (...values) {
        if (sent.has(this)) note(sent.get(this));
        return native.apply(this, values);
      };
    };
    after(send, (channel) => (channel.asked ??= now()));
    after("terminate", (channel) => (channel.isClosed = true));
  };
  watch("WebSocket", "WebSocket", "send");
  watch("Worker", "worker", "postMessage");
  watch("SharedWorker", "worker");

  const errors = [];
  const urlOf = (error) => /https?:\/\/[^\s)]+?(?=:\d+:\d+)/.exec(error.stack)?.[0];
  const note = (error, url, wasHandled = false) => {
    const message = `${error}`.slice(0, 1000).toWellFormed();
    if (errors.length < (wasHandled ? MOST_KEPT / 2 : MOST_KEPT)) errors.push({ message, url: url ?? "", was_handled: wasHandled });
  };
  addEventListener("error", (event) => event.isTrusted && note(event.error ?? event.message, event.filename));
  addEventListener("unhandledrejection", ({ reason }) => {
    if (reason instanceof Error) note(reason, urlOf(reason));
    else if (typeof reason === "string") note(reason, "", true);
  });
  // Vue and Angular catch what a component throws, and log it.
  const { error: log } = console;
  console.error = function (...values) {
    const error = values.find((value) => value instanceof Error);
    if (error) note(error, urlOf(error), true);
    return log.apply(this, values);
  };
  // No event tells of this error, which a server's HTML fallback for unknown paths often causes.
  const { json } = Response.prototype;
  Response.prototype.json = function () {
    return json.call(this).catch((error) => {
      if (error.name === "SyntaxError") note("SyntaxError: The response is not JSON", this.url, true);
      throw error;
    });
  };

  // The browser starts a refresh only once the page has loaded.
  const refreshDelay = () => parseFloat(document.querySelector("meta[http-equiv=refresh i]")?.content);
  const isLoading = () => document.readyState !== "complete";
  const isBusy = () => awaitsFrame || frames.size > 0 || timers.size > 0 || (isLoading() && refreshDelay() === 0);

  Object.defineProperty(window, Symbol.for("trawl.forget"), { value: () => void (seen = new WeakMap()) });
  // An app stays for the next page, but this one's timers end, as they would in a full load.
  Object.defineProperty(window, Symbol.for("trawl.leave"), {
    value: () => {
      for (const id of scheduled.timers) clearTimeout(id);
      for (const channel of channels) channel.sizeWhenHeard = undefined;
      window[Symbol.for("trawl.undrawn")]?.forget();
      [seen, errors.length] = [new WeakMap(), 0];
    },
  });
  Object.defineProperty(window, Symbol.for("trawl.quiet"), {
    value: async () => {
      observer ??= new MutationObserver(onChanges);
      observer.observe(document, { childList: true, characterData: true, subtree: true });
      const began = (active = now());
      let isQuiet;
      do {
        await new Promise((wake) => setTimeout(wake, Math.max(10, active + QUIET - now())));
        // On a starved machine, time passes while the page's own tasks are still queued.
        await whenIdle?.(() => {}, { priority: "background" });
        isQuiet = !isBusy() && now() >= active + QUIET;
      } while (!isQuiet && now() < began + LONGEST_WAIT);
      const open = channels.filter(({ hasFailed, isClosed }) => hasFailed || !isClosed);
      return {
        is_quiet: isQuiet,
        has_timers: scheduled.timers.size + scheduled.frames.size > 0 || isLoading() || refreshDelay() <= LONGEST_REFRESH,
        needs_drawing: Boolean(window[Symbol.for("trawl.undrawn")]?.needsDrawing()),
        has_frames: window.length > 0,
        channels: open.map(({ kind, url, asked, hasFailed, sizeWhenHeard }) => ({
          kind,
          url,
          silence: asked === null ? null : (now() - asked) / 1000,
          has_failed: hasFailed === true,
          has_brought_text: size() > sizeWhenHeard + 20,
        })),
        errors,
      };
    },
  });
};
