// Building the page. Strings become text nodes, so no name is ever read as HTML.

export const byId = (id) => document.getElementById(id);

/** `element("p.note", {hidden: true}, "text", child)`. Children that are null or false are left out. */
export function element(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const { tone, ...rest } = properties;
  const made = Object.assign(document.createElement(tag), rest);
  made.classList.add(...classes);
  if (tone !== undefined) made.dataset.tone = tone;
  made.append(...children.filter(Boolean));
  return made;
}

/** Leaves the page alone if nothing would change, which keeps a selection and spares a layout. */
export function fill(parent, ...children) {
  const fresh = children.filter(Boolean);
  const old = parent.children;
  if (fresh.length !== old.length || fresh.some((child, i) => !child.isEqualNode(old[i]))) {
    parent.replaceChildren(...fresh);
  }
}

export function setText(target, text, tone) {
  if (target.textContent !== text) target.textContent = text;
  if (tone !== undefined && target.dataset.tone !== tone) target.dataset.tone = tone;
}

/** Hidden while it has nothing to say. */
export function setNote(target, text) {
  target.hidden = !text;
  setText(target, text || "");
}

export const notes = (texts, tone) => texts.map((text) => element("p.note", { tone }, text));

/** Marks one of a group of buttons as chosen. */
export function press(group, chosen) {
  for (const button of group.children) button.setAttribute("aria-pressed", button === chosen);
}

const TOAST_MS = { good: 3500, doubt: 9000, bad: 9000 };
let toastTimer;

export function toast(text, tone) {
  setText(byId("toast"), text, tone);
  byId("toast").hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").hidden = true), TOAST_MS[tone]);
}

const SENSOR_TONES = { ok: "good", starting: "", ended: "", slow: "doubt" };

export const sensorTone = (health) => SENSOR_TONES[health.state] ?? "bad";

/** What a sensor did a while ago says nothing of now, so a stale row has no state, rate or signal. */
export function sensorRow(name, health, isStale) {
  const dropped = Object.values(health.dropped).reduce((sum, count) => sum + count, 0);
  const rate = `${health.rate_hz.toFixed(health.rate_hz < 10 ? 1 : 0)} Hz`;
  const details = [health.signal, dropped && `${dropped} dropped`].filter(Boolean).join(" · ");
  const reasons = Object.entries(health.dropped).map(([reason, count]) => `${count}: ${reason}`);
  return element(isStale ? "div.sensor.stale" : "div.sensor", {},
    element("div.row", {},
      element("span.name", {}, name),
      !isStale && element("span.detail", {}, rate),
      element("span.pill", { tone: isStale ? "" : sensorTone(health) }, isStale ? "unknown" : health.state)),
    !isStale && details && element("p.detail", { title: reasons.join("\n") }, details));
}
