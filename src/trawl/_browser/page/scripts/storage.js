// Adds `items` to local storage, and gives all of it as JSON. Gives nothing if that is refused.
(origin, json) => {
  if (location.origin !== origin) return;
  for (const [name, value] of JSON.parse(json)) localStorage.setItem(name, value);
  const names = Array.from({ length: localStorage.length }, (_, index) => localStorage.key(index));
  const get = (name) => Storage.prototype.getItem.call(localStorage, name);
  return JSON.stringify(names.map((name) => [name, get(name)]));
};
