// Gives layout.js the marks by which trawl/_content/merging/nodes.py tells one row from another.
(state, controls) => {
  const rectOf = (element) => {
    if (element.getClientRects().length) return element.getBoundingClientRect();
    const range = new Range(); // for `display: contents`
    range.selectNodeContents(element);
    return range.getBoundingClientRect();
  };
  const parentOf = (element) => element.parentElement ?? element.getRootNode().host;

  const boxOf = (element, isRightToLeft) => {
    const parent = parentOf(element);
    if (!parent) return [];
    const [own, outer] = [rectOf(element), rectOf(parent)];
    let [top, left] = [own.top - outer.top, isRightToLeft ? own.right - outer.right : own.left - outer.left];
    for (let pane = element.assignedSlot ?? parent; pane; pane = pane === parent ? null : parentOf(pane)) {
      if (pane !== document.scrollingElement) [top, left] = [top + pane.scrollTop, left + pane.scrollLeft];
    }
    return [top, isRightToLeft ? -left : left, own.height, own.width].map(Math.round);
  };

  return (element, style) => {
    if (!state.serials.has(element)) state.serials.set(element, `${state.document}.${++state.lastSerial}`);
    const box = style ? boxOf(element, style.direction === "rtl") : [];
    const marks = { "trawl-place": [state.serials.get(element), ...box].join(" ") };
    if (/sticky|fixed/.test(style?.position)) marks["trawl-pinned"] = "";
    if (controls.has(element)) marks["trawl-control"] = "";
    // A list parks the elements that it has no row for far above itself.
    if (style?.position === "absolute" && box[0] < -5000 && style.transform !== "none") marks["trawl-spare"] = "";
    return marks;
  };
};
