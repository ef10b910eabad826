// The devices: each one's card, and its figure on the floor.

import { ago, now } from "./clock.js";
import { Device, JUMP_M, TRAIL_MS, distance } from "./device.js";
import { byId, element, fill, sensorRow, setText } from "./dom.js";
import { isSameFloor } from "./switcher.js";

const COLOURS = ["#2563eb", "#db2777", "#0d9488", "#ea580c", "#7c3aed", "#65a30d", "#0891b2", "#b45309"];
const INK = "#0f172a", FADED = "#94a3b8";
const STATE_TONES = { tracking: "good", searching: "doubt", lost: "bad", silent: "doubt", delayed: "doubt" };
const CROWD_TRAIL_MS = 6000;
const GLIDE_S = 0.05;
const CROWD = 12; // of more devices, only the chosen one is drawn in full
const PICK_PX = 24;

class ListedDevice extends Device {
  constructor(link, site, name, colour, choose) {
    super(link);
    Object.assign(this, { site, name, colour });
    this.pill = element("span.pill");
    this.simulatedPill = element("span.pill", { tone: "simulated" }, "simulated");
    this.floorPill = element("span.pill.floor", { tone: "" });
    this.body = element("div.stack");
    const title = [element("i.dot"), element("span.name", { title: `${site}/${name}` }, name)];
    const button = element("button.row", {}, ...title, this.floorPill, this.simulatedPill, this.pill);
    this.card = element("li.card.device.stack", { onclick: choose }, button, this.body);
    this.card.style.setProperty("--colour", colour);
  }
}

export class Devices {
  all = new Map();
  chosen = null;

  constructor(scene, link, floor, switcher) {
    Object.assign(this, { scene, link, floor, switcher });
  }

  hear(notice, sentAt) {
    const key = JSON.stringify([notice.site, notice.device]);
    if (notice.message === null) {
      if (this.all.get(key) === this.chosen) this.choose(null);
      this.all.get(key)?.card.remove();
      this.all.delete(key);
      return;
    }
    if (!this.all.has(key)) this.#add(key, notice.site, notice.device);
    const device = this.all.get(key), before = device.floor;
    device.hear(notice, sentAt);
    if (device.floor === before || this.#isElsewhere(device)) return;
    // The view rides the lift with the chosen device, or with the only one, unless a survey is being placed.
    const isFollowed = (device === this.chosen || this.all.size === 1) && !byId("devices").hidden;
    this.switcher[isFollowed ? "show" : "learn"](device.floor);
  }

  #add(key, site, name) {
    const colour = COLOURS[this.all.size % COLOURS.length];
    const device = new ListedDevice(this.link, site, name, colour, () => this.#tapCard(device));
    this.all.set(key, device);
    const sorted = [...this.all.values()].sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
    byId("device-list").insertBefore(device.card, sorted[sorted.indexOf(device) + 1]?.card ?? null);
  }

  /** The floor follows the device, until its card is tapped again or the floor is dragged. */
  #tapCard(device) {
    if (!getSelection().isCollapsed) return; // its text is being copied
    this.choose(device === this.chosen && this.floor.isFollowing ? null : device);
    if (this.chosen) this.floor.follow(() => (this.#drawn().includes(device) ? device.shown : null));
  }

  choose(device) {
    this.chosen = device;
    this.floor.follow(null);
    if (device && !this.#isElsewhere(device)) this.switcher.show(device.floor);
    this.list();
    device?.card.scrollIntoView({ block: "nearest" });
  }

  chooseNear(point) {
    const away = (device) => distance(device.shown, point) * this.floor.scale;
    const near = this.#drawn().filter((device) => device.shown && away(device) < PICK_PX);
    this.choose(near.sort((a, b) => away(a) - away(b))[0] ?? null);
  }

  #isElsewhere(device) {
    const fix = device.placed ?? device.position;
    return Boolean(this.scene.frame && fix && fix.frame !== this.scene.frame);
  }

  #inFrame() {
    return [...this.all.values()].filter((device) => !this.#isElsewhere(device));
  }

  #drawn() {
    return this.#inFrame().filter((device) => this.switcher.shows(device.floor));
  }

  points() {
    return this.#drawn().map((device) => device.place).filter(Boolean);
  }

  list() {
    const devices = [...this.all.values()];
    byId("no-devices").hidden = devices.length > 0 || !this.link.isLive;
    byId("truth-key").hidden = !devices.some((device) => device.isFresh("truth"));
    for (const device of devices) {
      const isOpen = device === this.chosen || devices.length <= 3;
      setText(device.pill, device.state, STATE_TONES[device.state] ?? "");
      setText(device.floorPill, device.floor ? `floor ${device.floor}` : "");
      device.floorPill.hidden = !device.floor;
      device.simulatedPill.hidden = !(device.position?.simulated || device.status?.simulated);
      device.card.classList.toggle("selected", device === this.chosen);
      const problems = device.problems;
      if (this.#isElsewhere(device)) problems.push(["Its bundle is from another survey than this plan, so it is not drawn.", "doubt"]);
      const notes = problems.slice(0, isOpen ? undefined : 1).map(([text, tone]) => element("p.note", { tone }, text));
      fill(device.body, ...notes, ...(isOpen ? this.#details(device) : []));
    }
  }

  #details(device) {
    const fix = device.isLive ? device.position : {};
    const metres = (value) => (value == null ? "–" : `${value.toFixed(2)} m`);
    const heading = fix.heading == null ? "–" : `${Math.round((fix.heading * 180) / Math.PI)}°`;
    const figures = { x: metres(fix.x), y: metres(fix.y), heading, radius: metres(fix.radius95) };
    const truth = device.isFresh("truth") && device.isThere && device.truth;
    const facts = [
      device === this.chosen && this.floor.isFollowing && this.#drawn().includes(device) && device.place && "following it",
      fix.place && `in ${fix.place} (${Math.round(100 * fix.place_probability)}%)`,
      truth && (isSameFloor(truth.floor, device.floor)
        ? `${metres(distance(device.place, [truth.x, truth.y]))} from the truth`
        : `the truth is on floor ${truth.floor}`),
      device.usedSenses.length && `uses ${device.usedSenses.join(", ")}`,
      device.status?.bundle && `bundle ${device.status.bundle}`,
    ];
    const lastPlace = !device.isThere && device.place
      && `Last placed at (${device.place.map((value) => value.toFixed(2)).join(", ")}), ${ago(device.datedAt.placed)}.`;
    return [
      lastPlace && element("p", {}, lastPlace),
      device.isLive && element("dl.figures", {}, ...Object.entries(figures).map(([name, value]) =>
        element("div", {}, element("dt", {}, name), element("dd", {}, value)))),
      facts.some(Boolean) && element("p.detail", {}, facts.filter(Boolean).join(" · ")),
      ...Object.entries(device.status?.sensors ?? {}).map(([name, health]) => sensorRow(name, health, !device.hasFreshStatus)),
    ];
  }

  draw(pen, floor, elapsedS) {
    const devices = this.#drawn();
    const inFull = (device) => devices.length <= CROWD || device === this.chosen;
    let isMoving = false;
    for (const device of devices) {
      isMoving = glide(device, elapsedS, floor.scale) || isMoving;
      drawTrail(pen, floor, device, inFull(device) ? TRAIL_MS : CROWD_TRAIL_MS);
      if (device.isThere && device.shown) drawRadius(pen, floor, device);
    }
    // A hypothesis or the truth may be on another floor than its device.
    const isHere = (device) => (place) => this.switcher.shows(place.floor ?? device.floor);
    for (const device of this.#inFrame()) {
      const isShown = (this.all.size <= CROWD || device === this.chosen) && device.isLive && device.isFresh("hypotheses");
      // The strongest is the device itself.
      if (isShown) drawHypotheses(pen, floor, device, device.hypotheses.places.slice(1).filter(isHere(device)));
    }
    for (const device of devices) if (device.shown) drawMarker(pen, floor, device, inFull(device));
    for (const device of this.#inFrame()) {
      if (device.isFresh("truth") && isHere(device)(device.truth)) drawTruth(pen, floor, device.truth);
    }
    return isMoving;
  }
}

/** Returns whether there is still a way to go. A lost device stays where it was last seen. */
function glide(device, elapsedS, scale) {
  const { place, shown } = device;
  if (!place) return false;
  const away = shown ? distance(shown, place) : Infinity;
  const isThere = away > JUMP_M || away * scale < 0.5;
  device.shown = isThere ? place : shown.map((v, i) => place[i] + (v - place[i]) * Math.exp(-elapsedS / GLIDE_S));
  return !isThere;
}

function drawTrail(pen, floor, { trail, colour }, lengthMs) {
  const drawnAt = now(), shades = lengthMs / 3000;
  Object.assign(pen, { strokeStyle: colour, lineWidth: 2.5 });
  for (let end = trail.length - 1, shade = 1; shade <= shades && end > 0; shade++) {
    pen.globalAlpha = 0.65 * (1 - (shade - 1) / shades);
    pen.beginPath();
    pen.moveTo(...floor.toScreen(trail[end].place));
    for (; end > 0 && drawnAt - trail[end].at < (lengthMs * shade) / shades; end--) {
      pen[trail[end].jumped ? "moveTo" : "lineTo"](...floor.toScreen(trail[end - 1].place));
    }
    pen.stroke();
  }
  pen.globalAlpha = 1;
}

function drawRadius(pen, floor, device) {
  floor.disc(pen, device.shown, device.position.radius95 * floor.scale);
  const isSearching = device.state === "searching";
  Object.assign(pen, { fillStyle: device.colour + (isSearching ? "0d" : "24"), strokeStyle: `${device.colour}80` });
  pen.lineWidth = 1;
  pen.fill();
  pen.stroke();
}

function drawHypotheses(pen, floor, device, places) {
  for (const { x, y, probability } of places) {
    if (probability < 0.005) continue;
    const radiusPx = 5 + 16 * Math.sqrt(probability);
    floor.disc(pen, [x, y], radiusPx);
    Object.assign(pen, { strokeStyle: device.colour, lineWidth: 2 });
    pen.setLineDash([2, 3]);
    pen.stroke();
    pen.setLineDash([]);
    floor.label(pen, `${Math.round(100 * probability)}%`, [x, y], device.colour, radiusPx + 9);
  }
}

function drawMarker(pen, floor, device, isNamed) {
  const colour = device.isThere ? device.colour : FADED, heading = device.isThere ? device.position.heading : null;
  const [left, top] = floor.toScreen(device.shown);
  pen.beginPath();
  if (heading == null) {
    pen.arc(left, top, 7, 0, 2 * Math.PI);
  } else {
    pen.arc(left, top, 7, -heading + 1, -heading - 1);
    pen.lineTo(left + 15 * Math.cos(heading), top - 15 * Math.sin(heading));
    pen.closePath();
  }
  const [fillStyle, strokeStyle] = !device.isThere || device.state === "tracking" ? [colour, "#fff"] : ["#fff", colour];
  Object.assign(pen, { fillStyle, strokeStyle, lineWidth: 2 });
  pen.fill();
  pen.stroke();
  if (!isNamed) return;
  floor.label(pen, device.name, device.shown, device.isThere ? INK : "#64748b", 24);
  if (!device.isThere) floor.label(pen, `here ${ago(device.datedAt.placed)}`, device.shown, "#64748b", -18);
  else if (device.state === "searching") floor.label(pen, device.state, device.shown, INK, -24);
}

function drawTruth(pen, floor, { x, y }) {
  const [left, top] = floor.toScreen([x, y]);
  pen.beginPath();
  for (const [dx, dy] of [[5, 0], [0, 5], [-5, 0], [0, -5]]) pen.lineTo(left + dx, top + dy);
  pen.closePath();
  Object.assign(pen, { strokeStyle: INK, lineWidth: 1.5 });
  pen.stroke();
}
