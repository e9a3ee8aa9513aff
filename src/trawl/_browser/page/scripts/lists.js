// The part of Scroll, Paginate and ClickAll that is done inside the page.
async (step, ...values) => {
  const MAX_STEPS = 120;
  const PLACEHOLDER = /^[^\p{L}\p{N}]*loading[^\p{L}\p{N}]*$|^\s*(\.\.\.|…)\s*$/iu;
  const DISABLED = ':disabled, [disabled], [aria-disabled="true"]';
  const DISABLED_CLASS = /(^|[\s_-])disabled(\s|$)/i;

  const { queryAll, isVisible, isWithin, nextFrame, panes, screenOf } = include("dom")();

  if (!(globalThis.lists?.serials instanceof WeakMap)) {
    globalThis.lists = {
      document: Math.round(performance.timeOrigin),
      serials: new WeakMap(),
      lastSerial: 0,
      content: new Map(), // each text and image at the last look, with what it said
      arrivals: new Map(), // those that the last change brought
      withWindow: true, // whether the window is scrolled, besides the panes in it
      sideways: 1, // the direction in which to look for more columns
      hasCrossed: false, // whether all columns of the rows on the screen have been seen
      hasColumns: false, // whether going sideways has brought any
      wentSideways: false,
      ends: new Map(), // how high each pane was when the walk began
      chosen: null,
      matches: null,
    };
  }
  const state = globalThis.lists;

  const saidBy = (node) => node.data ?? node.src;
  const findContent = (root, found = new Map()) => {
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT | NodeFilter.SHOW_ELEMENT);
    for (let node; (node = walker.nextNode()); ) {
      const isText = node instanceof Text && /\S/.test(node.data) && !/^(SCRIPT|STYLE)$/.test(node.parentNode.nodeName);
      if (isText || node instanceof HTMLImageElement) found.set(node, saidBy(node));
      else if (node.shadowRoot instanceof ShadowRoot) findContent(node.shadowRoot, found);
    }
    return found;
  };

  const moveTo = (pane, where) => {
    const { scrollTop, scrollLeft } = pane;
    pane.scrollTo({ ...where, behavior: "instant" });
    return Math.abs(pane.scrollTop - scrollTop) + Math.abs(pane.scrollLeft - scrollLeft) >= 1;
  };
  const moveAll = async (some, whereTo) => {
    const hasMoved = some.map((pane) => [pane, whereTo(pane)]).filter((move) => moveTo(...move)).length > 0;
    if (hasMoved) await nextFrame();
    return hasMoved;
  };
  const forward = (pane) => (getComputedStyle(pane).direction === "rtl" ? -1 : 1);
  const panesOf = (axis) => panes(axis).filter((pane) => state.withWindow || pane !== document.scrollingElement);

  // Most of a screen, or further if the list has rendered rows ahead: the last of them stays in view.
  const stride = (pane) => {
    const screen = screenOf(pane);
    const origin = pane === document.scrollingElement ? 0 : pane.getBoundingClientRect().top;
    const topOf = (node) => node.parentElement.getBoundingClientRect().top - origin;
    const ahead = [...state.arrivals.keys()].filter((node) => node.parentElement && isWithin(node, pane));
    let reach = screen;
    for (const [top, said] of ahead.map((node) => [topOf(node), saidBy(node)]).sort(([a], [b]) => a - b)) {
      if (top > reach + 0.2 * screen) break;
      if (top > screen && PLACEHOLDER.test(said)) return 0.8 * screen;
      reach = Math.max(reach, top);
    }
    return Math.min(reach, 4 * screen) - 0.2 * screen;
  };

  const isEnabled = (element) =>
    !element.closest(DISABLED) &&
    ![element, element.parentElement].some((node) => DISABLED_CLASS.test(node?.getAttribute("class") ?? ""));
  const isOpen = (element) =>
    element.matches('[aria-expanded="true"], details[open], details[open] > summary, details[open] > summary *');
  const pathOf = (node) => {
    const parent = node.parentNode ?? node.host;
    return parent ? `${pathOf(parent)}/${[...parent.children].indexOf(node)}` : "";
  };
  const labelOf = (element) => element.textContent.replace(/[^\p{L}\p{N}]/gu, "").slice(0, 80);

  const steps = {
    // How much has gone and come since the last look. A lazy image that gets its source is neither.
    compare(onlyShown) {
      const [before, now] = [state.content, findContent(document)];
      const isLabel = (node) => saidBy(node).length < 20 && isWithin(node, state.chosen); // "More", then "Less"
      const isShown = ({ parentElement: parent }) => !parent || parent.checkVisibility({ visibilityProperty: true });
      if (onlyShown) for (const node of now.keys()) if (!isShown(node)) now.delete(node);
      const differs = (other) => ([node, said]) => (node instanceof Text ? other.get(node) !== said : !other.has(node));
      const arrivals = new Map([...now].filter(differs(before)));
      state.content = now;
      if (arrivals.size && before.size) state.arrivals = arrivals;
      const counts = ([node]) => !(onlyShown && isLabel(node));
      const gone = [...before].filter(differs(now)).filter(counts);
      const said = new Set(before.values());
      const unseen = [...arrivals.values()].filter((text) => !said.has(text));
      return { gone: gone.length, come: [...arrivals].filter(counts).length, unseen: unseen.length };
    },

    showsLastRows() {
      const kept = [...state.arrivals].filter(([node, said]) => node.isConnected && saidBy(node) === said);
      return { answer: state.content.size > 0 && 2 * kept.length >= state.arrivals.size };
    },

    mark(selector) {
      globalThis.marksOf = include("marks")(state, new Set(selector ? queryAll(selector) : []));
      return {};
    },

    choosePanes(withWindow) {
      state.withWindow = withWindow;
      return {};
    },

    measure: () => ({
      height: panesOf("Y").reduce((sum, pane) => sum + pane.scrollHeight, 0),
      width: panesOf("X").reduce((sum, pane) => sum + pane.scrollWidth, 0),
      elements: queryAll("*").length,
    }),

    // Screen by screen, with a frame for each, so that observers see everything go by.
    async scrollToEnd(screensBack) {
      const scrolls = panesOf("Y").map((pane) => {
        const end = pane.scrollHeight - pane.clientHeight;
        const top = Math.max(0, Math.min(pane.scrollTop, end - screensBack * screenOf(pane)));
        return { pane, top, end, step: Math.max(screenOf(pane) * 0.9, (end - top) / MAX_STEPS) };
      });
      for (let moving = scrolls; moving.length; ) {
        for (const { pane, top, end } of moving) moveTo(pane, { top: Math.min(top, end + 1) });
        await nextFrame();
        moving = moving.filter(({ top, end }) => top <= end);
        for (const scroll of moving) scroll.top += scroll.step;
      }
      await moveAll(panesOf("X"), (pane) => ({ left: forward(pane) * pane.scrollWidth }));
      await nextFrame();
      return {};
    },

    async scrollToStart() {
      Object.assign(state, { arrivals: new Map(), sideways: 1, hasCrossed: false, hasColumns: false });
      await moveAll([...panesOf("Y"), ...panesOf("X")], () => ({ top: 0, left: 0 }));
      return {};
    },

    noteEnds() {
      state.ends = new Map(panes("Y").map((pane) => [pane, pane.scrollHeight - pane.clientHeight]));
      return {};
    },

    // To and fro across a grid that renders only some of its columns, and otherwise down.
    async scrollOn(hasChanged) {
      state.hasColumns ||= hasChanged && state.wentSideways;
      const across = (pane) => ({ left: pane.scrollLeft + state.sideways * forward(pane) * pane.clientWidth * 0.8 });
      state.wentSideways = !state.hasCrossed && (await moveAll(panesOf("X"), across));
      if (state.wentSideways) return { moved: true };
      const unfinished = panesOf("Y").filter((pane) => pane.scrollTop < state.ends.get(pane));
      const moved = await moveAll(unfinished, (pane) => ({ top: pane.scrollTop + stride(pane) }));
      state.hasCrossed = !(moved && state.hasColumns);
      if (!state.hasCrossed) state.sideways *= -1;
      return { moved };
    },

    chooseNext(selector) {
      state.chosen = queryAll(selector).find((element) => isVisible(element) && isEnabled(element));
      return { found: Boolean(state.chosen) };
    },

    forgetMatches() {
      state.chosen = null;
      state.matches = { seen: new WeakMap(), clicked: new Set(), round: 0 };
      return {};
    },

    // The first of those that appeared last, since the next click may hide them again.
    chooseMatch(selector) {
      const { seen, clicked, path } = state.matches;
      const round = ++state.matches.round;
      // A page that renders itself anew has new elements for the matches that were clicked.
      const wasRedrawn = state.chosen && !state.chosen.isConnected;
      const visible = queryAll(selector).filter(isVisible);
      for (const element of visible) {
        const [label, before] = [labelOf(element), seen.get(element)];
        if (element === state.chosen) before.labels.add(label);
        if (before?.labels.has(label)) continue;
        const here = pathOf(element);
        if (wasRedrawn && here === path) clicked.add(`${here} ${label}`);
        const isDone = Boolean(wasRedrawn && clicked.has(`${here} ${label}`));
        seen.set(element, { labels: new Set([label]), round, isDone });
      }
      const left = visible.filter((element) => !seen.get(element).isDone && isEnabled(element) && !isOpen(element));
      state.chosen = left.reduce((best, next) => (seen.get(next).round > seen.get(best).round ? next : best), left[0]);
      if (!state.chosen) return { found: false };
      seen.get(state.chosen).isDone = true;
      Object.assign(state.matches, { path: pathOf(state.chosen), waiting: left.filter((e) => e !== state.chosen) });
      clicked.add(`${state.matches.path} ${labelOf(state.chosen)}`);
      return { found: true };
    },

    // Whether the click only hid other matches, as it does on a branch that was open already.
    hasClosed(selector) {
      const { waiting, seen } = state.matches;
      const isNew = (element) => isVisible(element) && !seen.has(element);
      const hasHidden = isVisible(state.chosen) && waiting.some((element) => !isVisible(element));
      return { answer: Boolean(hasHidden) && !queryAll(selector).some(isNew) };
    },
  };

  try {
    return await steps[step](...values);
  } catch (error) {
    if (error.name === "SyntaxError") return { badSelector: true };
    throw error;
  }
};
