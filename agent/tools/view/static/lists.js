// The rows that list a survey's takes, its removed takes and the zones.

import { element } from "./dom.js";

const button = (text, onclick, kind = "") => element(`button.quiet${kind}`, { onclick }, text);

export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export function takeRow(take, { ask, move, anchor }) {
  const { number, visit, name, label, point, place, anchors, sketch, seconds, simulated, problem, warnings } = take;
  const row = (title, detail, ...buttons) => element("div.row", {},
    element("span.number", {}, `${number}`),
    element("div.grow", {}, element("p.name", {}, title), element("p.detail", {}, detail)),
    ...buttons);
  if (take.is_growing) return element("li.take", {}, row("Being recorded", "from another program"));
  const facts = [visit, name, `${seconds} s`, simulated && "simulated"].filter(Boolean).join(" · ");
  return element("li.take.stack", {},
    row(label, problem ?? facts,
      (sketch || anchors.length > 0) && button("Anchors", () => anchor(take), ".by-tap"),
      (point || place) && button("Move", () => move(number), ".by-tap"),
      button("Remove", () => ask({ action: "remove", number }))),
    warnings.length > 0 && element("p.note", { tone: "doubt" }, `When recorded: ${warnings.join("\n")}`));
}

export function removedRow({ number, name }, ask) {
  return element("li.take.row", {},
    element("span.number", {}, `${number}`),
    element("span.name", {}, name),
    button("Restore", () => ask({ action: "restore", number })));
}

export function zoneRow({ name: zone, floor }, ask) {
  const field = element("input", { value: zone, maxLength: 100, ariaLabel: `Name of the zone ${zone}` });
  const rename = button("Rename", () => ask({ action: "rename zone", zone, name: field.value }));
  field.oninput = () => (rename.disabled = field.value.trim() === zone);
  field.onkeydown = ({ key }) => key === "Enter" && rename.click();
  field.oninput();
  return element("li.take.row", {},
    element("div.grow", {}, field, floor && element("p.detail", {}, `on floor ${floor}`)),
    rename,
    button("Remove zone", () => ask({ action: "remove zone", zone })));
}
