// What the surveyor has set for the next takes, kept in the browser so that a reload changes none of it.

import { byId } from "./dom.js";

const FIELDS = ["visit", "seconds", "floor-name"];
const KEPT_MS = 12 * 3600 * 1000; // after its last use; another day is another visit

export class Form {
  constructor(frame) {
    this.key = `wayfix survey ${frame}`;
  }

  /** Fills the fields in, and returns the mode. */
  recall() {
    const { at, mode, ...values } = JSON.parse(storage()?.getItem(this.key) ?? "{}");
    if (!(Date.now() - at < KEPT_MS)) return null;
    for (const id of FIELDS) byId(id).value = values[id];
    return mode;
  }

  keep(mode) {
    const values = Object.fromEntries(FIELDS.map((id) => [id, byId(id).value]));
    storage()?.setItem(this.key, JSON.stringify({ ...values, mode, at: Date.now() }));
  }
}

/** A browser that blocks cookies has none, and throws. */
function storage() {
  try {
    return localStorage;
  } catch {
    return null;
  }
}
