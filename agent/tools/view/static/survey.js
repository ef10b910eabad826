// Driving a survey: taps on the floor, the recording's progress, and the list of takes.

import { AnchorEditor } from "./anchors.js";
import { now } from "./clock.js";
import { byId, fill, notes, press, sensorRow, setNote, setText, toast } from "./dom.js";
import { Form } from "./form.js";
import { fetchJson } from "./link.js";
import { counted, removedRow, takeRow, zoneRow } from "./lists.js";
import { Requests } from "./requests.js";

const TAKEN = "#16a34a", WARNED = "#ca8a04", DRAFT = "#ea580c", ANCHOR = "#7c3aed", DOCK = "#475569";
const SNAP_PX = 10; // a tap this near a surveyed point means that point
const LOAD_TIMEOUT_MS = 120000; // the first time, every take is read
const TYPED_POINT = /^(-?\d*\.?\d+)(?:\s*[,;]\s*|\s+)(-?\d*\.?\d+)$/;

const MODES = {
  stand: {
    how: "Tap where the sensors stand, or give the place a name, or both. Keep still while it records.",
    go: "Record here",
    isReady: (points, name) => points || name,
  },
  walk: {
    how: "Tap the waypoints in order, and stand on the first. Without odometry, keep a straight and even pace. "
      + "With odometry or an IMU, you may tap only your start, or nothing, and walk freely.",
    go: "Set off",
    isReady: () => true,
  },
  drive: {
    how: "Drive the robot along its usual routes. Its pose messages label the take. "
      + "Without them, tap where it starts, and known spots as it passes them.",
    go: "Start recording",
    isReady: () => true,
  },
  zone: {
    how: "Tap the zone's corners in order, and name it. It is added to the configuration.",
    go: "Add zone",
    isReady: (points, name) => points >= 3 && name,
  },
};

const problemsOf = (progress) => (progress ? [...progress.obstacles, ...progress.doubts] : []);

/** The surveyor may not be looking at the screen. */
function announce(text, isProblem) {
  toast(text, isProblem ? "doubt" : "good");
  if (navigator.userActivation?.hasBeenActive) navigator.vibrate?.(isProblem ? [200, 100, 200] : 80);
}

export class Survey {
  takes = [];
  docks = [];
  taps = [];
  desk = {};
  moving = null; // the number of the take that the next tap relabels
  contents = {};

  constructor(scene, link, floor, zones, switcher) {
    Object.assign(this, { link, floor, zones, switcher, form: new Form(scene.frame) });
    this.requests = new Requests(link, () => this.#refresh());
    this.editor = new AnchorEditor(this.#ask, switcher, () => this.#changed());
    for (const button of byId("modes").children) button.onclick = () => this.#choose(button);
    for (const action of ["connect", "release", "mark", "stop", "unanchor"]) {
      byId(action).onclick = () => this.#ask({ action });
    }
    byId("go").onclick = () => this.#go();
    byId("back").onclick = () => this.#setTaps(this.taps.slice(0, -1));
    byId("undo").onclick = () => this.#ask({ action: "undo", number: this.contents.last_edit.number });
    byId("cancel").onclick = () => this.stopEditing();
    document.addEventListener("keydown", ({ key }) => key === "Escape" && this.stopEditing());
    for (const id of ["typed", "typed-live", "typed-later"]) {
      byId(id).onkeydown = ({ key }) => key === "Enter" && this.#addTyped(id);
    }
    // Leaving the field must not edit a take, for the surveyor may be on the way to Cancel.
    byId("typed").onchange = () => this.moving === null && this.#addTyped();
    byId("floor-name").onchange = () => {
      switcher.show(byId("floor-name").value.trim());
      this.followFloor();
    };
    byId("name").oninput = () => this.show();
    for (const id of ["visit", "seconds"]) byId(id).oninput = () => this.form.keep(this.mode);
    const mode = this.form.recall(), modes = [...byId("modes").children];
    switcher.show(byId("floor-name").value);
    this.#choose(modes.find((button) => button.dataset.mode === mode) ?? modes[0]);
  }

  /** Takes are recorded on the floor that is shown. Points tapped on another mean nothing here. */
  followFloor() {
    if (this.tappedOn && this.tappedOn !== this.switcher.shown) this.#setTaps([]);
    this.tappedOn = this.switcher.shown;
    byId("floor-name").value = this.switcher.shown ?? "";
    this.form.keep(this.mode);
  }

  /** The next tap no longer changes a finished take. */
  stopEditing() {
    if (this.moving !== null) byId("typed").value = "";
    this.moving = null;
    this.editor.open(null);
  }

  get #takesHere() {
    return this.takes.filter((take) => this.switcher.shows(take.floor));
  }

  get #docksHere() {
    return this.docks.filter((dock) => this.switcher.shows(dock.floor));
  }

  get #anchorsHere() {
    const takes = [...this.takes, this.desk.progress ?? { anchors: [] }];
    return takes.flatMap(({ anchors, floor }) => anchors.filter((anchor) => this.switcher.shows(anchor.floor ?? floor)));
  }

  hear(desk, sentAt) {
    if (sentAt < this.deskAt) return; // overtaken by the state that followed an answer
    const before = this.desk;
    Object.assign(this, { desk, deskAt: sentAt });
    if (desk.progress?.floor !== before.progress?.floor) this.switcher.show(desk.progress?.floor);
    if (desk.progress && !before.progress) this.stopEditing();
    if (!this.#isLoaded && !this.loading) this.#load();
    const known = problemsOf(before.progress), [fresh] = problemsOf(desk.progress).filter((text) => !known.includes(text));
    if (fresh) announce(fresh, true);
    if (desk.outcome && before.revision && JSON.stringify(desk.outcome) !== JSON.stringify(before.outcome)) {
      const [problem] = [...desk.outcome.faults, ...desk.outcome.doubts];
      announce(problem ?? desk.outcome.summary, Boolean(problem));
    }
    this.show();
  }

  get #isLoaded() {
    return this.contents.revision === this.desk.revision;
  }

  place(tapped) {
    const away = ([x, y]) => Math.hypot(x - tapped[0], y - tapped[1]) * this.floor.scale;
    const marked = [...this.#docksHere, ...this.#anchorsHere].map(({ x, y }) => [x, y]);
    const known = [...marked, ...this.#takesHere.map((take) => take.point), ...this.taps].filter((at) => at && away(at) < SNAP_PX);
    this.#add(known.sort((a, b) => away(a) - away(b))[0] ?? tapped.map((metres) => +metres.toFixed(2)));
  }

  #addTyped(id = "typed") {
    const found = byId(id).value.trim().match(TYPED_POINT);
    if (found) {
      this.#add(found.slice(1).map(Number));
      byId(id).value = "";
    } else if (byId(id).value) {
      toast("Type x and y in metres, such as 3.5 2.", "bad");
    }
  }

  #add(point) {
    if (this.moving !== null) {
      this.#ask({ action: "relabel", number: this.moving, points: [point], floor: this.switcher.shown });
      this.stopEditing();
    } else if (this.editor.take) {
      this.editor.add(point);
    } else if (this.desk.progress?.coverage) {
      this.#ask({ action: "anchor", points: [point], floor: this.switcher.shown });
    } else if (!this.desk.progress && point !== this.taps.at(-1)) { // which a double tap snaps to
      this.#setTaps(["stand", "drive"].includes(this.mode) ? [point] : [...this.taps, point]);
    }
  }

  #choose(button) {
    this.mode = button.dataset.mode;
    this.form.keep(this.mode);
    this.stopEditing();
    press(byId("modes"), button);
    for (const part of document.querySelectorAll("[data-for]")) part.hidden = !part.dataset.for.includes(this.mode);
    byId("name").value = "";
    byId("name").placeholder = this.mode === "stand" ? "optional" : "";
    byId("paste").hidden = true;
    this.#setTaps([]);
  }

  #setTaps(taps) {
    this.taps = taps;
    this.#changed();
  }

  #changed() {
    this.show();
    this.floor.redraw();
  }

  async #go() {
    this.#addTyped();
    const [name, visit] = ["name", "visit"].map((id) => byId(id).value.trim() || null);
    const request = { action: this.mode, points: this.taps, name, visit, floor: this.switcher.shown, seconds: +byId("seconds").value };
    this.form.keep(this.mode);
    const error = await this.#ask(request), table = error?.match(/^\[\[zone\]\][^]*/m)?.[0];
    Object.assign(byId("paste"), { hidden: !table, value: table ?? "" });
    if (error) return;
    byId("name").value = "";
    this.#setTaps(this.taps === request.points ? [] : this.taps);
  }

  #ask = (request) => this.requests.ask(request);

  /** After an answer, so that no button is offered for a state that has passed. */
  async #refresh() {
    const askedAt = now(), desk = await fetchJson("desk").catch(() => null);
    if (desk) this.hear(desk, askedAt);
    await this.loading;
    if (!this.#isLoaded) await this.#load();
  }

  /** If it fails, the next news begins it again. */
  #load() {
    return (this.loading ??= fetchJson("survey", {}, LOAD_TIMEOUT_MS)
      .then((contents) => this.#list(contents), () => {})
      .finally(() => (this.loading = null)));
  }

  #list(contents) {
    const { folder, takes, removed, zones, docks } = contents, before = this.contents;
    Object.assign(this, { takes, docks, contents });
    const floorsOf = ({ floor, route_floors: floors = [], anchors = [] }) => [floor, ...floors, ...anchors.map((anchor) => anchor.floor)];
    for (const name of new Set([...takes, ...docks].flatMap(floorsOf))) this.switcher.learn(name);
    if (!takes.some(({ number }) => number === this.moving)) this.moving = null;
    this.editor.follow(takes);
    this.zones.set(zones);
    setText(byId("take-count"), `${counted(takes.length, "take")} in ${folder}`);
    const actions = { ask: this.#ask, move: (number) => this.#move(number), anchor: (take) => this.#anchor(take) };
    fill(byId("takes"), ...takes.map((take) => takeRow(take, actions)).reverse());
    byId("removed").hidden = !removed.length;
    setText(byId("removed-count"), counted(removed.length, "removed take"));
    fill(byId("removed-list"), ...removed.map((take) => removedRow(take, this.#ask)).reverse());
    if (JSON.stringify(zones) !== JSON.stringify(before.zones)) {
      byId("zone-list").replaceChildren(...zones.map((zone) => zoneRow(zone, this.#ask)));
    }
    this.#changed();
  }

  #move(number) {
    this.stopEditing();
    this.moving = number;
    this.switcher.show(this.takes.find((take) => take.number === number).floor);
    this.#setTaps([]);
  }

  #anchor({ number }) {
    this.stopEditing();
    this.editor.open(this.takes.find((take) => take.number === number));
    byId("anchoring").scrollIntoView({ block: "nearest" });
  }

  show() {
    const { sensors, obstacles = [], progress, outcome } = this.desk, mode = MODES[this.mode], { isLost } = this.link;
    this.requests.show();
    byId("watching").hidden = this.link.mayEdit;
    byId("survey").classList.toggle("stale", isLost);
    byId("connect").hidden = Boolean(sensors);
    byId("connected").hidden = !sensors;
    byId("release").disabled = Boolean(progress);
    fill(byId("sensors"), ...Object.entries(sensors ?? {}).flatMap(([name, health]) =>
      [sensorRow(name, health, isLost), ...notes(health.state === "slow" && !isLost ? [health.problem] : [], "doubt")]));
    setNote(byId("obstacles"), obstacles.join("\n"));

    byId("preparing").hidden = Boolean(progress || this.editor.take);
    const needsSensors = this.mode !== "zone" && !sensors;
    setText(byId("how"), mode.how);
    setText(byId("go"), mode.go);
    const [typed, name] = ["typed", "name"].map((id) => byId(id).value.trim());
    const isReady = (!typed || TYPED_POINT.test(typed)) && mode.isReady(this.taps.length + Boolean(typed), name);
    byId("go").disabled = needsSensors || !isReady || this.moving !== null;
    byId("back").disabled = !this.taps.length;
    byId("moving").hidden = this.moving === null;
    setText(byId("moving-take"), `Moving take ${this.moving}`);
    const { subject = "", noun = "" } = this.contents.last_edit ?? {};
    byId("last-edit").hidden = !subject;
    setText(byId("edited"), `Last edit: ${subject}`);
    setText(byId("undo"), `Undo ${noun}`);

    byId("recording").hidden = !progress;
    if (progress) this.#showProgress(progress);
    // While a take is recorded, a tap is an anchor of that take.
    byId("takes").classList.toggle("recording", Boolean(progress));
    const isGone = this.contents.removed?.some(({ number }) => number === outcome?.number);
    const { summary, faults = [], doubts = [] } = (!isGone && outcome) || {};
    const summaries = notes(summary ? [`Recorded last: ${summary}`] : [], faults.length + doubts.length ? "" : "good");
    fill(byId("outcome"), ...notes(faults, "bad"), ...notes(doubts, "doubt"), ...summaries);
  }

  #showProgress({ number, elapsed_s, seconds, counts, waypoints, marked, anchors, coverage, obstacles, doubts }) {
    const doing = elapsed_s > seconds && seconds ? "Waiting for a slow sensor" : `Recording take ${number}`;
    setText(byId("doing"), this.link.isLost ? `Take ${number} may still be recording` : doing);
    setText(byId("elapsed"), `${Math.floor(elapsed_s)} s`);
    fill(byId("warnings"), ...notes(obstacles, "bad"), ...notes(doubts, "doubt"));
    setText(byId("counts"), counts.join(" · "));
    setText(byId("coverage"), coverage ?? "");
    byId("coverage").hidden = byId("live-anchors").hidden = !coverage;
    byId("unanchor").disabled = !anchors.length;
    const share = waypoints.length ? (marked - 1) / (waypoints.length - 1) : seconds && elapsed_s / seconds;
    Object.assign(byId("done"), { hidden: share === null, value: share ?? 0 });
    byId("mark").hidden = !waypoints.length;
    setText(byId("mark"), `At waypoint ${marked + 1}`);
  }

  points() {
    const { point, stretches = [] } = this.#progressHere;
    const spots = [point, ...this.#takesHere.map((take) => take.point)].filter(Boolean);
    const anchors = this.#anchorsHere.map(({ x, y }) => [x, y]);
    return [...spots, ...anchors, ...stretches.flat(), ...this.#stretches([...this.takes, ...this.#sketches]).flat()];
  }

  get #progressHere() {
    return (this.switcher.shows(this.desk.progress?.floor) && this.desk.progress) || {};
  }

  /** Dead reckoning with no anchor could lie anywhere, so it is shown only to be given one. */
  get #sketches() {
    return this.takes.filter((take) => take.sketch && (take.anchors.length || take === this.editor.take)).map((take) => take.sketch);
  }

  /** The unbroken parts of these routes that lie on the shown floor. */
  #stretches(routes) {
    const stretches = [];
    for (const { route, route_floors: floors, route_gaps: gaps = [] } of routes) {
      for (let start = 0, end = 1; end <= route.length; end++) {
        if (floors[end] === floors[start] && !gaps.includes(end)) continue;
        if (this.switcher.shows(floors[start])) stretches.push(route.slice(start, end));
        start = end;
      }
    }
    return stretches;
  }

  draw(pen, floor) {
    const line = (points, strokeStyle, lineWidth, dashes = []) => {
      floor.trace(pen, points);
      Object.assign(pen, { strokeStyle, lineWidth }).setLineDash(dashes);
      pen.stroke();
      pen.setLineDash([]);
    };
    const spot = (point, fillStyle, radiusPx, text) => {
      floor.disc(pen, point, radiusPx);
      Object.assign(pen, { fillStyle, strokeStyle: "#fff", lineWidth: 2 });
      pen.stroke();
      pen.fill();
      pen.fillStyle = "#fff";
      if (text) pen.fillText(text, ...floor.toScreen(point));
    };
    const isInFront = !byId("survey").hidden;
    pen.globalAlpha = isInFront ? 1 : 0.3;
    const colourOf = (take) => (take.warnings.length ? WARNED : TAKEN);
    for (const take of this.takes) for (const route of this.#stretches([take])) line(route, `${colourOf(take)}80`, 3);
    for (const route of this.#stretches(this.#sketches)) line(route, `${TAKEN}b0`, 3, [7, 5]);
    for (const { name, x, y } of this.#docksHere) {
      spot([x, y], DOCK, 7);
      if (isInFront) floor.label(pen, name, [x, y], DOCK, 18);
    }
    for (const take of this.#takesHere.filter((take) => take.point)) {
      const { number, point, place } = take;
      spot(point, ...(number === this.moving ? [DRAFT, 8] : [colourOf(take), 5]));
      if (isInFront && floor.scale > 15) floor.label(pen, place ?? `${number}`, point, "#15703a", 14);
    }
    pen.globalAlpha = 1;
    if (!isInFront) return;

    const { point, stretches = [], waypoints = [], marked = 0 } = this.#progressHere;
    const planned = this.desk.progress ? waypoints : this.taps;
    line(this.mode === "zone" ? [...planned, ...planned.slice(0, 1)] : planned, DRAFT, 2, [6, 5]);
    for (const stretch of stretches) line(stretch, DRAFT, 4);
    for (const [i, at] of [...planned.entries()].reverse()) {
      spot(at, i < marked ? TAKEN : DRAFT, 10, planned.length > 1 && `${i + 1}`);
    }
    for (const { x, y } of this.#anchorsHere) spot([x, y], ANCHOR, 5);
    const here = this.editor.here ?? point ?? (waypoints.length ? null : stretches.at(-1)?.at(-1));
    if (here) spot(here, DRAFT, 8);
    const named = point ?? this.taps.at(-1);
    if (named) floor.label(pen, named.map((metres) => metres.toFixed(2)).join(", "), named, "#9a3412", 21);
  }
}
