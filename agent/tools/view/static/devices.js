// The devices: what each last said, its figure on the floor, and its card.

import { byId, element, fill, sensorRow, setText } from "./dom.js";
import { isSameFloor } from "./switcher.js";

const COLOURS = ["#2563eb", "#db2777", "#0d9488", "#ea580c", "#7c3aed", "#65a30d", "#0891b2", "#b45309"];
const INK = "#0f172a", FADED = "#94a3b8";
const STATE_TONES = { tracking: "good", searching: "doubt", lost: "bad", silent: "doubt", offline: "" };
const SILENT_AFTER_MS = 3000;
const TRAIL_MS = 30000, CROWD_TRAIL_MS = 6000, TRAIL_STEP_M = 0.04;
const JUMP_M = 1.5; // a longer step is a change of mind, not a path
const GLIDE_S = 0.05;
const CROWD = 12; // of more devices, only the chosen one is drawn in full
const PICK_PX = 24;

class Device {
  heardAt = {};
  trail = [];
  shown = null; // the drawn place, which glides after the fix
  floor = undefined; // where it was last seen

  constructor(site, name, colour, choose) {
    Object.assign(this, { site, name, colour });
    this.pill = element("span.pill");
    this.simulatedPill = element("span.pill", { tone: "simulated" }, "simulated");
    this.floorPill = element("span.pill.floor", { tone: "" });
    this.body = element("div.stack");
    const title = [element("i.dot"), element("span.name", { title: `${site}/${name}` }, name)];
    const button = element("button.row", { onclick: choose }, ...title, this.floorPill, this.simulatedPill, this.pill);
    this.card = element("li.card.device.stack", {}, button, this.body);
    this.card.style.setProperty("--colour", colour);
  }

  hear(leaf, message, at) {
    // Where fixes come seldom, silence takes longer to mean anything.
    if (leaf === "position") this.periodMs = at - (this.heardAt.position ?? at);
    this[leaf] = message;
    this.heardAt[leaf] = at;
    if (leaf !== "position" || !this.place) return;
    if (message.floor !== this.floor) Object.assign(this, { floor: message.floor, trail: [], shown: null });
    const step = this.trail.length ? distance(this.trail.at(-1).place, this.place) : Infinity;
    if (step > TRAIL_STEP_M) this.trail.push({ place: this.place, at, jumped: step > JUMP_M });
    while (at - this.trail[0]?.at > TRAIL_MS) this.trail.shift();
  }

  isFresh(leaf) {
    const patience = SILENT_AFTER_MS + Math.min(this.periodMs ?? 0, 10000);
    return this[leaf] && performance.now() - this.heardAt[leaf] < patience;
  }

  get place() {
    return this.position?.x == null || this.position.y == null ? null : [this.position.x, this.position.y];
  }

  get state() {
    if (this.status?.online === false && !(this.heardAt.position > this.heardAt.status + 500)) return "offline";
    return this.isFresh("position") ? this.position.state : "silent";
  }

  get isLive() {
    return this.state === "tracking" || this.state === "searching";
  }
}

export class Devices {
  all = new Map();
  chosen = null;

  constructor(scene, floor, switcher) {
    Object.assign(this, { scene, floor, switcher });
  }

  hear({ site, device: name, leaf, age_s, message }) {
    const key = JSON.stringify([site, name]);
    if (message === null && leaf === "status") {
      this.all.get(key)?.card.remove();
      this.all.delete(key);
    } else if (message !== null) {
      if (!this.all.has(key)) this.#add(key, site, name);
      const device = this.all.get(key), before = device.floor;
      device.hear(leaf, message, performance.now() - 1000 * age_s);
      if (device.floor === before || this.#isElsewhere(device)) return;
      // The view rides the lift with the chosen device, or with the only one, unless a survey is being placed.
      const isFollowed = (device === this.chosen || this.all.size === 1) && !byId("devices").hidden;
      this.switcher[isFollowed ? "show" : "learn"](device.floor);
    }
  }

  #add(key, site, name) {
    const device = new Device(site, name, COLOURS[this.all.size % COLOURS.length], () => this.choose(device));
    this.all.set(key, device);
    const sorted = [...this.all.values()].sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
    byId("device-list").insertBefore(device.card, sorted[sorted.indexOf(device) + 1]?.card ?? null);
  }

  choose(device) {
    this.chosen = device === this.chosen ? null : device;
    if (this.chosen && !this.#isElsewhere(device)) this.switcher.show(device.floor);
    this.list();
    this.chosen?.card.scrollIntoView({ block: "nearest" });
    this.floor.redraw();
  }

  chooseNear(point) {
    const away = (device) => distance(device.shown, point) * this.floor.scale;
    const near = this.#drawn().filter((device) => device.shown && away(device) < PICK_PX);
    this.choose(near.sort((a, b) => away(a) - away(b))[0] ?? null);
  }

  #isElsewhere(device) {
    return Boolean(this.scene.frame && device.position && device.position.frame !== this.scene.frame);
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
    byId("no-devices").hidden = devices.length > 0;
    byId("truth-key").hidden = !devices.some((device) => device.isFresh("truth"));
    for (const device of devices) {
      const isOpen = device === this.chosen || devices.length <= 3;
      setText(device.pill, device.state, STATE_TONES[device.state]);
      setText(device.floorPill, device.floor ? `floor ${device.floor}` : "");
      device.floorPill.hidden = !device.floor;
      device.simulatedPill.hidden = !(device.position?.simulated || device.status?.simulated);
      device.card.classList.toggle("selected", device === this.chosen);
      const parts = isOpen ? this.#details(device) : [];
      const troubles = device.status?.problems?.length;
      if (!isOpen && troubles) parts.push(element("p.note", { tone: "doubt" }, device.status.problems[0]));
      device.body.hidden = !parts.some(Boolean);
      fill(device.body, ...parts);
    }
  }

  #details(device) {
    const fix = device.isLive ? device.position : {};
    const { sensors = {}, senses = {}, problems = [] } = device.status ?? {};
    const metres = (value) => (value == null ? "–" : `${value.toFixed(2)} m`);
    const heading = fix.heading == null ? "–" : `${Math.round((fix.heading * 180) / Math.PI)}°`;
    const figures = { x: metres(fix.x), y: metres(fix.y), heading, radius: metres(fix.radius95) };
    const truth = device.isFresh("truth") && device.isLive && device.place && device.truth;
    const facts = [
      fix.place && `in ${fix.place} (${Math.round(100 * fix.place_probability)}%)`,
      truth && (isSameFloor(truth.floor, device.floor)
        ? `${metres(distance(device.place, [truth.x, truth.y]))} from the truth`
        : `the truth is on floor ${truth.floor}`),
      ...Object.entries(senses).map(([sense, standing]) => `${sense} ${standing}`),
      device.status?.bundle && `bundle ${device.status.bundle}`,
    ];
    const isSensors = (problem) => Object.values(sensors).some((s) => s.problem && problem.endsWith(s.problem));
    const notes = problems.filter((problem) => !isSensors(problem));
    if (this.#isElsewhere(device)) notes.push("Its bundle is from another survey than this plan, so it is not drawn.");
    return [
      element("dl.figures", {}, ...Object.entries(figures).map(([name, value]) =>
        element("div", {}, element("dt", {}, name), element("dd", {}, value)))),
      element("p.detail", {}, facts.filter(Boolean).join(" · ")),
      ...notes.map((note) => element("p.note", { tone: "doubt" }, note)),
      ...Object.entries(sensors).map(([name, health]) => sensorRow(name, health)),
    ];
  }

  draw(pen, floor, elapsedS) {
    const devices = this.#drawn();
    const inFull = (device) => devices.length <= CROWD || device === this.chosen;
    let isMoving = false;
    for (const device of devices) {
      isMoving = glide(device, elapsedS, floor.scale) || isMoving;
      drawTrail(pen, floor, device, inFull(device) ? TRAIL_MS : CROWD_TRAIL_MS);
      if (device.isLive && device.shown) drawRadius(pen, floor, device);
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

function distance(a, b) {
  return Math.hypot(a[0] - b[0], a[1] - b[1]);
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
  const now = performance.now(), shades = lengthMs / 3000;
  Object.assign(pen, { strokeStyle: colour, lineWidth: 2.5 });
  for (let end = trail.length - 1, shade = 1; shade <= shades && end > 0; shade++) {
    pen.globalAlpha = 0.65 * (1 - (shade - 1) / shades);
    pen.beginPath();
    pen.moveTo(...floor.toScreen(trail[end].place));
    for (; end > 0 && now - trail[end].at < (lengthMs * shade) / shades; end--) {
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
  const colour = device.isLive ? device.colour : FADED, heading = device.isLive ? device.position.heading : null;
  const [left, top] = floor.toScreen(device.shown);
  pen.beginPath();
  if (heading == null) {
    pen.arc(left, top, 7, 0, 2 * Math.PI);
  } else {
    pen.arc(left, top, 7, -heading + 1, -heading - 1);
    pen.lineTo(left + 15 * Math.cos(heading), top - 15 * Math.sin(heading));
    pen.closePath();
  }
  const [fillStyle, strokeStyle] = device.state === "tracking" ? [colour, "#fff"] : ["#fff", colour];
  Object.assign(pen, { fillStyle, strokeStyle, lineWidth: 2 });
  pen.fill();
  pen.stroke();
  const name = device.state === "tracking" ? device.name : `${device.name} · ${device.state}`;
  if (isNamed) floor.label(pen, name, device.shown, device.isLive ? INK : "#64748b", 24);
}

function drawTruth(pen, floor, { x, y }) {
  const [left, top] = floor.toScreen([x, y]);
  pen.beginPath();
  for (const [dx, dy] of [[5, 0], [0, 5], [-5, 0], [0, -5]]) pen.lineTo(left + dx, top + dy);
  pen.closePath();
  Object.assign(pen, { strokeStyle: INK, lineWidth: 1.5 });
  pen.stroke();
}
