// With images off, Chromium fires neither `load` nor `error`, and pages that wait for one stall.
() => {
  const { setTimeout: later, fetch, atob, createImageBitmap } = window;
  const { prototype } = HTMLImageElement;
  const listened = new WeakMap();
  const handled = new WeakMap();
  const sizes = new WeakMap();

  const hasListener = (image, type) => image[`on${type}`] || listened.get(image)?.has(type);

  // An inline image is really decoded, since pages use them to test for formats. Others are
  // taken to exist, unless the page cares only about failure: then the server is asked.
  const size = async (image, url) => {
    const inline = /^data:image\/(?!svg)[^,]*;base64,(.*)/s.exec(url);
    if (inline && !image.isConnected) {
      return createImageBitmap(new Blob([Uint8Array.from(atob(inline[1]), (c) => c.charCodeAt(0))]));
    }
    if (hasListener(image, "error") && !hasListener(image, "load") && url.startsWith("http")) {
      const { status } = await fetch(url, { method: "HEAD", mode: "no-cors" });
      if (status >= 400 && status !== 405 && status !== 501) throw status;
    }
    return { width: 1, height: 1 };
  };

  const settle = (image) => {
    const url = image.src;
    if (!url || handled.get(image) === url) return;
    const end = (type, found) => {
      if (image.src !== url) return;
      sizes.set(image, found);
      image.dispatchEvent(new Event(type));
    };
    handled.set(image, url);
    size(image, url).then((found) => end("load", found), () => end("error"));
  };

  let queue = null;
  const schedule = (image) => {
    if (!queue) {
      queue = new Set();
      later(() => {
        const images = queue;
        queue = null;
        images.forEach(settle);
      });
    }
    queue.add(image);
  };

  const src = Object.getOwnPropertyDescriptor(prototype, "src");
  const natural = (side) => ({
    configurable: true,
    get() {
      return sizes.get(this)?.[side] ?? 0;
    },
  });
  const shown = (side) => {
    const native = Object.getOwnPropertyDescriptor(prototype, side);
    return { ...native, get() { return native.get.call(this) || (sizes.get(this)?.[side] ?? 0); } };
  };
  Object.defineProperties(prototype, {
    src: { ...src, set(url) { src.set.call(this, url); schedule(this); } },
    complete: { configurable: true, get() { return !this.src || handled.get(this) === this.src; } },
    naturalWidth: natural("width"),
    naturalHeight: natural("height"),
    width: shown("width"),
    height: shown("height"),
  });
  prototype.decode = () => Promise.resolve();
  prototype.setAttribute = function (name, value) {
    Element.prototype.setAttribute.call(this, name, value);
    if (name === "src") schedule(this);
  };
  prototype.addEventListener = function (type, ...rest) {
    listened.set(this, (listened.get(this) ?? new Set()).add(type));
    EventTarget.prototype.addEventListener.call(this, type, ...rest);
  };

  // Images in markup are handled once the parser is done, so that scripts can listen first.
  const { images } = document;
  const sweep = () => {
    for (const image of images) if (!handled.has(image) && image.src) schedule(image);
  };
  document.addEventListener("DOMContentLoaded", () => {
    sweep();
    new MutationObserver(sweep).observe(document, { childList: true, subtree: true });
  });
};
