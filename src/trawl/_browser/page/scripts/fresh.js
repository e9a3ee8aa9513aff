// Makes a kept tab look new, and keeps a page from outliving its visit.
(live) => {
  // A real dialog would stop the renderer until it was answered.
  window.alert = window.print = () => {};
  window.confirm = () => true;
  window.prompt = (_, suggestion = "") => String(suggestion);
  window.open = () => null;

  // The reader cannot see into a closed shadow root.
  const { attachShadow } = Element.prototype;
  Element.prototype.attachShadow = function (options) {
    try {
      return attachShadow.call(this, { ...options, mode: "open" });
    } catch {
      return attachShadow.call(this, options); // the HTML has declared a closed one
    }
  };

  // A service worker would answer later URLs in the server's place. Apps wait for theirs to be
  // active, so they get one that does nothing.
  if (window.ServiceWorkerContainer) {
    const { prototype } = ServiceWorkerContainer;
    const { promise: ready, resolve } = Promise.withResolvers();
    prototype.register = async (url, options) => {
      const scriptURL = new URL(url, document.baseURI).href;
      const registration = Object.assign(new EventTarget(), {
        scope: new URL(options?.scope ?? ".", options?.scope ? document.baseURI : scriptURL).href,
        active: Object.assign(new EventTarget(), { scriptURL, state: "activated", postMessage() {} }),
        installing: null,
        waiting: null,
        pushManager: { getSubscription: async () => null },
        update: async () => registration,
        unregister: async () => true,
      });
      // Without `controllerchange`, at which many apps reload.
      Object.defineProperty(prototype, "controller", { get: () => registration.active });
      resolve(registration);
      return registration;
    };
    Object.defineProperty(prototype, "ready", { get: () => ready });
  }

  // The page's own reloads and redirects keep their state; only trawl's navigation wipes it.
  const ours = !document.referrer && performance.getEntriesByType("navigation")[0]?.type === "navigate";
  if (top !== window || !ours) return;
  if (!live) window.name = "";

  // The entry before this one is the previous URL of the crawl.
  const { navigation } = window;
  const first = navigation?.currentEntry?.index ?? 0;
  const behind = () => (navigation?.currentEntry?.index ?? 0) - first;
  const go = History.prototype.go;
  History.prototype.go = function (delta = 0) {
    if (behind() + delta >= 0) go.call(this, delta);
  };
  History.prototype.back = function () {
    this.go(-1);
  };
  if (first > 0) {
    const entries = navigation.entries.bind(navigation);
    const back = navigation.back.bind(navigation);
    Object.defineProperties(navigation, {
      entries: { value: () => entries().slice(first) },
      canGoBack: { get: () => behind() > 0 },
      back: { value: (options) => (behind() > 0 ? back(options) : {}) },
    });
  }
  if (navigation?.activation?.from) Object.defineProperty(navigation.activation, "from", { value: null });

  if (!live) sessionStorage.clear();
};
