// Asking the survey desk to do something: one request at a time, and one for each tap.

import { now } from "./clock.js";
import { byId, setNote, toast } from "./dom.js";
import { fetchJson } from "./link.js";

const HUNG_AFTER_MS = 1500;
const DOUBLE_TAP_MS = 450;
const NO_ANSWER = "The view did not answer. See whether it was done before you try again.";

export class Requests {
  #waiting = []; // when each was made
  #last = Promise.resolve();
  #shieldUntil = 0;

  /** `refresh` brings the page up to date after each answer. */
  constructor(link, refresh) {
    Object.assign(this, { link, refresh });
    // What a button does may slide something else under the finger. A shield there takes the second tap.
    document.addEventListener("click", ({ target, detail, clientX, clientY }) => {
      if (!detail || !target.closest("#survey button:not(.choices *), #moving button")) return;
      Object.assign(byId("shield").style, { left: `${clientX}px`, top: `${clientY}px` });
      this.#holdShield();
      byId("shield").hidden = false;
      byId("toast").hidden = true; // it told of something else
    }, { capture: true });
  }

  get isBusy() {
    return this.#waiting.length > 0;
  }

  /** Resolves to the error, if there is one. */
  ask(request) {
    const body = JSON.stringify({ ...request, tapped_t: this.link.serverT });
    this.#waiting.push(now());
    this.show();
    return (this.#last = this.#last.then(() => this.#send(body)));
  }

  async #send(body) {
    const { said, error } = await fetchJson("survey", { method: "POST", body }).catch(() => ({ error: NO_ANSWER }));
    if (error || said) toast(error ?? said, error ? "bad" : "good");
    if (error !== NO_ANSWER) await this.refresh();
    this.#waiting.shift();
    this.#holdShield();
    this.show();
    return error;
  }

  #holdShield() {
    this.#shieldUntil = now() + DOUBLE_TAP_MS;
    setTimeout(() => this.show(), DOUBLE_TAP_MS + 1);
  }

  show() {
    const waitedMs = now() - this.#waiting[0];
    setNote(byId("hung"), waitedMs > HUNG_AFTER_MS && `Waiting for the view to answer, for ${Math.floor(waitedMs / 1000)} s so far.`);
    byId("controls").disabled = this.isBusy;
    if (!this.isBusy && now() >= this.#shieldUntil) byId("shield").hidden = true;
  }
}
