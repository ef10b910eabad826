// Giving a finished take anchors: choose the moment, then tap where the body was.

import { byId, element, setText } from "./dom.js";

export class AnchorEditor {
  take = null;

  /** `ask` sends a request to the desk, and `onChange` is called when there is something new to draw. */
  constructor(ask, switcher, onChange) {
    Object.assign(this, { ask, switcher, onChange });
    byId("moment").oninput = () => this.#seek(byId("moment").valueAsNumber);
    byId("moment-s").onchange = () => this.#seek(byId("moment-s").valueAsNumber || 0);
    byId("anchored").onclick = () => this.open(null);
  }

  open(take) {
    this.take = take;
    if (take) {
      byId("moment").max = take.seconds;
      this.#seek(0);
    }
    this.#show();
  }

  /** The takes were loaded again. */
  follow(takes) {
    this.take = takes.find(({ number }) => number === this.take?.number) ?? null;
    this.#show();
  }

  add(point) {
    this.ask({ action: "anchor", number: this.take.number, t: this.#t, points: [point], floor: this.switcher.shown });
  }

  /** Where dead reckoning puts the body at the chosen moment, if that is on the shown floor. */
  get here() {
    const { t = [], route, route_floors: floors } = this.take?.sketch ?? {};
    const row = Math.max(t.findLastIndex((time) => time <= this.#t), 0);
    return t.length && this.switcher.shows(floors[row]) ? route[row] : null;
  }

  get #t() {
    return this.take.start + byId("moment").valueAsNumber;
  }

  #seek(seconds) {
    byId("moment").value = seconds;
    byId("moment-s").value = byId("moment").value;
    this.onChange();
  }

  #show() {
    byId("anchoring").hidden = !this.take;
    if (this.take) {
      const { number, anchors, start } = this.take;
      setText(byId("anchoring-take"), `Anchors of take ${number}`);
      byId("anchor-list").replaceChildren(...anchors.map(({ t, x, y, floor }, i) => element("li.take.row", {},
        element("button.quiet", { onclick: () => this.#seek(t - start) }, `${Math.max(t - start, 0).toFixed(1)} s`),
        element("span.name", {}, `${x}, ${y}${floor ? ` on floor ${floor}` : ""}`),
        element("button.quiet", { onclick: () => this.ask({ action: "unanchor", number, anchor: i + 1 }) }, "Remove anchor"))));
    }
    this.onChange();
  }
}
