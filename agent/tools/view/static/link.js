// The link to the view's server. The page asks for news only when it has the last, so none can queue up.

import { now } from "./clock.js";

const POLL_EVERY_MS = 50, DESK_EVERY_MS = 200, RETRY_MS = 500;
const LOST_AFTER_MS = 2000;
const POLL_TIMEOUT_MS = 6000, TIMEOUT_MS = 15000;
const PROMPT_MS = 500; // a slower answer gives only a bound on the server's clock

const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));

/** Rejects if the whole answer has not come in time. */
export async function fetchJson(path, options = {}, timeoutMs = TIMEOUT_MS) {
  const headers = { Authorization: `Bearer ${location.hash.slice(1)}` }, giveUp = new AbortController();
  const timer = setTimeout(() => giveUp.abort(), timeoutMs);
  try {
    return await (await fetch(path, { ...options, headers, signal: giveUp.signal })).json();
  } finally {
    clearTimeout(timer);
  }
}

export class Link {
  heardAt = now();
  hasBroker = undefined; // until the first answer
  mayEdit = true;
  #aheadMs = -Infinity; // how far the server's clock is ahead of ours

  get isLost() {
    return now() - this.heardAt > LOST_AFTER_MS;
  }

  /** While it is not, a device's silence is not the device's fault. */
  get isLive() {
    return Boolean(this.hasBroker) && !this.isLost;
  }

  get serverT() {
    return this.#aheadMs > -Infinity ? (now() + this.#aheadMs) / 1000 : null;
  }

  async scene() {
    for (;;) {
      const scene = await fetchJson("scene").catch(() => pause(RETRY_MS));
      if (scene) return scene;
    }
  }

  /** Calls `hear(news, sentAt)` for ever. The news left the server no sooner than `sentAt`, on our clock. */
  async listen(run, hear) {
    for (let number = 0, deskAt = -Infinity; ; ) {
      const askedAt = now(), wantsDesk = askedAt - deskAt >= DESK_EVERY_MS;
      const path = `news?after=${number}${wantsDesk ? "&desk=1" : ""}`;
      const news = await fetchJson(path, {}, POLL_TIMEOUT_MS).catch(() => null);
      if (!news?.run) {
        await pause(RETRY_MS);
        continue;
      }
      if (news.run !== run) return location.reload();
      const heardAt = now(), sentAt = Math.min(askedAt + 1000 * news.held_s, heardAt), aheadMs = 1000 * news.t - heardAt;
      this.#aheadMs = heardAt - sentAt < PROMPT_MS ? aheadMs : Math.max(aheadMs, this.#aheadMs);
      Object.assign(this, { heardAt, hasBroker: news.connected, mayEdit: news.may_edit });
      number = news.number;
      if (wantsDesk) deskAt = askedAt;
      hear(news, sentAt);
      await pause(askedAt + POLL_EVERY_MS - now());
    }
  }
}
