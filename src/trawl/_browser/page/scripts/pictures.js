// Gets a page ready for its screenshot or PDF, and puts it back afterwards.
async (step, ...values) => {
  const LAZY_WAIT = 300; // some loaders want an image to stay on the screen for a moment
  const { queryAll, nextFrame, panes, screenOf } = include("dom")();

  // The pane that scrolls in place of the window, as in an app that is 100vh high.
  const mainPane = () => {
    const page = document.scrollingElement;
    if (!page || page.scrollHeight > page.clientHeight * 1.25) return undefined;
    const area = (pane) => pane.clientWidth * pane.clientHeight;
    const isLarge = (pane) => pane.clientHeight >= innerHeight * 0.6 && pane.clientWidth >= innerWidth * 0.4;
    const isOnScreen = (pane, { left, right } = pane.getBoundingClientRect()) => right > 0 && left < innerWidth;
    const found = panes().filter((pane) => pane !== page && isLarge(pane) && isOnScreen(pane));
    return found.sort((one, other) => area(other) - area(one))[0];
  };

  const awaitsSource = (image) => {
    const { top, bottom, width } = image.getBoundingClientRect();
    return width > 0 && bottom > 0 && top < innerHeight && (!image.src || image.src.startsWith("data:"));
  };

  const steps = {
    // Observers give an image its source only once it comes near the screen.
    async scrollThrough(maxHeight) {
      const pane = mainPane() ?? document.scrollingElement;
      if (!pane) return {};
      const end = Math.min(pane.scrollHeight, maxHeight) - screenOf(pane);
      const lazy = queryAll("img[data-src], img[data-srcset], img[data-original], img[data-lazy-src], img:not([src])");
      for (let top = 0; end > 0; top += screenOf(pane) * 0.9) {
        pane.scrollTo({ left: 0, top: Math.min(top, end), behavior: "instant" });
        await nextFrame();
        const until = performance.now() + LAZY_WAIT;
        while (lazy.some(awaitsSource) && performance.now() < until) await nextFrame();
        if (top >= end) break;
      }
      return {};
    },

    // Animations override styles with no change to the document, and are easily undone.
    async unfold(maxHeight) {
      for (const pane of [...panes("Y"), ...panes("X")]) pane.scrollTo({ left: 0, top: 0, behavior: "instant" });
      const pane = mainPane();
      const extra = pane && Math.min(pane.scrollHeight - pane.clientHeight, maxHeight);
      const changes = [];
      for (let box = pane; box; box = box.assignedSlot ?? box.parentElement ?? box.getRootNode().host) {
        const style = getComputedStyle(box);
        const height = `${(parseFloat(style.height) || 0) + extra}px`;
        const position = style.position === "fixed" ? "absolute" : style.position;
        const overflow = box === pane || !/^(HTML|BODY)$/.test(box.tagName) ? style.overflow : "visible";
        changes.push([box, { height, minHeight: height, maxHeight: height, position, overflow }]);
      }
      globalThis.unfolded = changes.map(([box, style]) => box.animate([style, style], { fill: "both" }));
      await nextFrame();
      return {};
    },

    fold() {
      if (Array.isArray(globalThis.unfolded)) for (const animation of unfolded) animation.cancel();
      return {};
    },

    async loadImages() {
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
  return steps[step](...values);
};
