// The records of both apps. Each follows from its number, so that every run sees the same.
export const STATES = ["Placed", "Paid", "Shipped", "Delivered"];
export const DEPARTMENTS = [
  "Anchors", "Ropes", "Sails", "Paint", "Lights", "Pumps", "Charts", "Clothing", "Engines", "Tools",
];
const PORTS = ["Bergen", "Cadiz", "Dover", "Gdansk", "Kiel", "Porto", "Split", "Turku"];
const BIRDS = ["Albatross", "Cormorant", "Gannet", "Petrel", "Puffin", "Skua", "Tern"];
const MATERIALS = ["Brass", "Steel", "Nylon", "Teak", "Canvas", "Bronze"];
const THINGS = ["shackle", "cleat", "block", "winch", "fender", "hatch", "lantern", "buoy", "hook"];
const USES = ["coastal cruising", "heavy weather", "racing", "inland waters", "working boats"];
const NOTES = ["The vessel sails at dawn.", "One item is on back order.", "Customs papers are due."];
const PAGES = 1000;

const formatter = new Intl.NumberFormat("en-US", { style: "currency", currency: "USD" });
export const money = (cents) => formatter.format(cents / 100);

const times = (count, make) => Array.from({ length: count }, (_, place) => make(place));
const day = (number) => new Date(Date.UTC(2024, 0, 1 + number)).toISOString().slice(0, 10);

function dice(seed) {
  let state = Math.imul(seed, 0x9e3779b1);
  const roll = (sides) => {
    state = Math.imul(state ^ (state >>> 15), 0x2c1b3c6d) + 1;
    return (state >>> 8) % sides;
  };
  return { roll, pick: (list) => list[roll(list.length)] };
}

function product(id) {
  const { roll, pick } = dice(id);
  return {
    id,
    name: `${pick(MATERIALS)} ${pick(THINGS)} ${id}`,
    description: `Made for ${pick(USES)}. ${10 + roll(90)} mm, tested to ${100 + roll(900)} kg.`,
    price: 300 + roll(20000),
    rating: 1 + roll(5),
    offer: roll(4) ? null : `${5 + roll(30)}% off`,
    lastOrder: 1 + roll(20000),
  };
}

export function order(id) {
  const { roll, pick } = dice(id);
  const [state, placed] = [roll(STATES.length), roll(700)];
  const lines = times(6 + roll(10), (n) => ({ ...product(id * 16 + n), quantity: 1 + roll(9) }));
  return {
    id,
    state,
    lines,
    vessel: `${pick(BIRDS)} ${1 + roll(40)}`,
    port: pick(PORTS),
    berth: 1 + roll(200),
    date: day(placed),
    note: roll(3) ? null : pick(NOTES),
    total: lines.reduce((sum, line) => sum + line.price * line.quantity, 0),
    history: times(state + 1, (step) => ({ date: day(placed + step), text: STATES[step] })),
    related: times(8, (n) => product(id * 7 + n * 13)),
  };
}

export function orders(page) {
  const row = ({ lines, history, related, ...summary }) => summary;
  return { page, pages: PAGES, orders: times(25, (n) => row(order((page - 1) * 25 + n + 1))) };
}

export function catalogue(page) {
  const department = DEPARTMENTS[(page - 1) % DEPARTMENTS.length];
  return { page, pages: PAGES, department, products: times(24, (n) => product(page * 24 + n)) };
}
