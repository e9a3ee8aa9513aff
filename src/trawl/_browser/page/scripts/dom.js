// What the scripts for actions, lists and pictures have in common.
() => {
  const select = include("select");
  const queryAll = (selector, root = document) => {
    const found = select(selector, root);
    const hosts = [...root.querySelectorAll("*")].filter((node) => node.shadowRoot instanceof ShadowRoot);
    return found.concat(...hosts.map((host) => queryAll(selector, host.shadowRoot)));
  };
  const boxOf = (element) => [...element.getClientRects()].find((box) => box.width && box.height);
  const isVisible = (element) => boxOf(element) && element.checkVisibility({ visibilityProperty: true });
  const isWithin = (node, element) =>
    Boolean(node) && (node === element || isWithin(node.assignedSlot ?? node.parentNode ?? node.host, element));
  const nextFrame = () => new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));

  // The window and the panes that a reader can scroll, along the axis "Y" or "X".
  const panes = (axis = "Y") => {
    const side = axis === "Y" ? "Height" : "Width";
    const overflows = (pane) => pane[`client${side}`] > 0 && pane[`scroll${side}`] > pane[`client${side}`] + 1;
    const scrolls = (pane) => /auto|scroll/.test(getComputedStyle(pane)[`overflow${axis}`]);
    // A grid's own scroll bar is a pane with nothing in it, which would fight the real one.
    const hasContent = (pane) => /\S/.test(pane.textContent) || pane.querySelector("img, slot, a, li");
    const isPane = (pane) => pane === document.scrollingElement || (scrolls(pane) && hasContent(pane));
    return queryAll("*").filter((pane) => overflows(pane) && isPane(pane));
  };
  const screenOf = (pane) => Math.min(pane.clientHeight, innerHeight);

  return { queryAll, boxOf, isVisible, isWithin, nextFrame, panes, screenOf };
};
