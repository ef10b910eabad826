// The floor switcher: which floors are known, and which one is shown.

import { byId, element } from "./dom.js";

const isNumber = (name) => /^[+-]?\d+$/.test(name);
/** Equal for the spellings of one floor, as `floor_key` is in firmware_bridge/floors.py. */
const keyOf = (name) => {
  const plain = name.normalize("NFKC").replace(/[−‐‒–—]/g, "-").replace(/^([+-]?\d+)[.,]0+$/, "$1");
  return isNumber(plain) ? `${+plain}` : plain.toLowerCase();
};
const topFirst = (a, b) => (isNumber(a) && isNumber(b) ? b - a : b.localeCompare(a, "en", { numeric: true }));
const MAX_FLOORS = 64;

/** What names no floor is on every floor. */
export const isSameFloor = (a, b) => !a || !b || a === b || keyOf(a) === keyOf(b);

export class Switcher {
  shown = null; // null until something names a floor
  onChange = () => {};
  #names = new Map();

  constructor(plans) {
    this.plans = plans;
    for (const name of plans.map((plan) => plan.floor).sort(topFirst).reverse()) this.learn(name);
  }

  /** The shown floor's own plan. One that names no floor serves while there is only one floor. */
  get plan() {
    const own = this.plans.find(({ floor }) => floor && this.shows(floor));
    return own ?? (this.#names.size <= 1 ? this.plans.find(({ floor }) => !floor) : undefined);
  }

  shows(name) {
    return isSameFloor(name, this.shown);
  }

  learn(name) {
    if (!name || this.#names.has(keyOf(name)) || this.#names.size >= MAX_FLOORS) return;
    this.#names.set(keyOf(name), name);
    this.shown ??= name;
    this.#changed();
  }

  show(name) {
    this.learn(name);
    if (this.shows(name) || !this.#names.has(keyOf(name))) return;
    this.shown = this.#names.get(keyOf(name));
    this.#changed();
  }

  #changed() {
    byId("floors").hidden = false;
    byId("floors").replaceChildren(...[...this.#names.values()].sort(topFirst).map((name) =>
      element("button.name", { title: `Floor ${name}`, ariaPressed: this.shows(name), onclick: () => this.show(name) }, name)));
    this.onChange();
  }
}
