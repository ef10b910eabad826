// Driving a survey: taps on the floor, the recording's progress, and the list of takes.

import { AnchorEditor } from "./anchors.js";
import { byId, element, fill, press, sensorRow, setText, toast } from "./dom.js";

const TAKEN = "#16a34a", DRAFT = "#ea580c", ANCHOR = "#7c3aed", DOCK = "#475569";
const SNAP_PX = 10; // a tap this near a surveyed point means that point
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

export class Survey {
  takes = [];
  docks = [];
  taps = [];
  desk = {};
  moving = null; // the number of the take that the next tap relabels
  isBusy = false;

  constructor(floor, zones, switcher) {
    Object.assign(this, { floor, zones, switcher });
    this.editor = new AnchorEditor((request) => this.#ask(request), switcher, () => {
      this.#show();
      floor.redraw();
    });
    for (const button of byId("modes").children) button.onclick = () => this.#choose(button);
    for (const action of ["connect", "release", "mark", "stop", "restore", "unanchor"]) {
      byId(action).onclick = () => this.#ask({ action });
    }
    byId("go").onclick = () => this.#go();
    byId("back").onclick = () => this.#setTaps(this.taps.slice(0, -1));
    for (const id of ["typed", "typed-live", "typed-later"]) byId(id).onchange = () => this.#addTyped(id);
    byId("floor-name").onchange = () => {
      switcher.show(byId("floor-name").value.trim());
      this.followFloor();
    };
    byId("name").oninput = () => this.#show();
    this.#choose(byId("modes").firstElementChild);
  }

  /** Takes are recorded on the floor that is shown. Points tapped on another mean nothing here. */
  followFloor() {
    if (this.tappedOn && this.tappedOn !== this.switcher.shown) this.#setTaps([]);
    this.tappedOn = this.switcher.shown;
    byId("floor-name").value = this.switcher.shown ?? "";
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

  hear(desk) {
    if (desk.progress?.floor !== this.desk.progress?.floor) this.switcher.show(desk.progress?.floor);
    if (desk.revision !== this.desk.revision) this.#load();
    const outcome = JSON.stringify(desk.outcome);
    if (desk.outcome && this.desk.revision && outcome !== JSON.stringify(this.desk.outcome)) {
      const problems = [...desk.outcome.faults, ...desk.outcome.doubts];
      toast(problems[0] ?? desk.outcome.summary, problems.length ? "doubt" : "good");
      if (navigator.userActivation?.hasBeenActive) navigator.vibrate?.(problems.length ? [200, 100, 200] : 80);
    }
    this.desk = desk;
    this.#show();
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
      this.moving = null;
    } else if (this.editor.take) {
      this.editor.add(point);
    } else if (this.desk.progress?.coverage) {
      this.#ask({ action: "anchor", points: [point], floor: this.switcher.shown });
    } else if (!this.desk.progress) {
      this.#setTaps(["stand", "drive"].includes(this.mode) ? [point] : [...this.taps, point]);
    }
  }

  #choose(button) {
    this.mode = button.dataset.mode;
    this.moving = null;
    press(byId("modes"), button);
    for (const part of document.querySelectorAll("[data-for]")) part.hidden = !part.dataset.for.includes(this.mode);
    byId("name").value = "";
    byId("name").placeholder = this.mode === "stand" ? "optional" : "";
    byId("paste").hidden = true;
    this.#setTaps([]);
  }

  #setTaps(taps) {
    this.taps = taps;
    this.#show();
    this.floor.redraw();
  }

  async #go() {
    this.#addTyped();
    const [name, visit] = ["name", "visit"].map((id) => byId(id).value.trim() || null);
    const request = { action: this.mode, points: this.taps, name, visit, floor: this.switcher.shown, seconds: +byId("seconds").value };
    if (await this.#ask(request)) {
      byId("name").value = "";
      this.#setTaps([]);
    }
  }

  /** Returns whether it was done. A second tap while one is under way does nothing. */
  async #ask(request) {
    if (this.isBusy) return false;
    this.isBusy = true;
    this.#show();
    const headers = { Authorization: `Bearer ${location.hash.slice(1)}` };
    const { said, error } = await fetch("survey", { method: "POST", headers, body: JSON.stringify(request) })
      .then((response) => response.json())
      .catch(() => ({ error: "The view does not answer. Check that it still runs, and the network." }));
    this.isBusy = false;
    const table = error?.match(/^\[\[zone\]\][^]*/m)?.[0];
    Object.assign(byId("paste"), { hidden: !table, value: table ?? "" });
    if (error || said) toast(error ?? said, error ? "bad" : "good");
    this.#show();
    return !error;
  }

  async #load() {
    const asked = (this.loading = fetch("survey").then((response) => response.json()));
    const { folder, takes, removed, zones, docks } = await asked;
    if (asked !== this.loading) return;
    Object.assign(this, { takes, docks });
    const floorsOf = ({ floor, route_floors: floors = [], anchors = [] }) => [floor, ...floors, ...anchors.map((anchor) => anchor.floor)];
    for (const name of new Set([...takes, ...docks].flatMap(floorsOf))) this.switcher.learn(name);
    this.editor.follow(takes);
    this.zones.set(zones);
    setText(byId("take-count"), `${takes.length} ${takes.length === 1 ? "take" : "takes"} in ${folder}`);
    byId("restore").hidden = !removed;
    byId("takes").replaceChildren(...takes.map((take) => this.#row(take)).reverse());
    this.floor.redraw();
  }

  #row(take) {
    const { number, visit, name, label, route, anchors, sketch, seconds, simulated, problem } = take;
    const move = () => {
      this.moving = number;
      toast(`Tap or type where take ${number} really was.`, "doubt");
    };
    const facts = [visit, name, `${seconds} s`, simulated && "simulated"].filter(Boolean).join(" · ");
    return element("li.take.row", {},
      element("span.number", {}, `${number}`),
      element("div.grow", {}, element("p.name", {}, label), element("p.detail", {}, problem ?? facts)),
      (sketch || anchors.length > 0) && element("button.quiet", { onclick: () => this.editor.open(take) }, "Anchors"),
      !route.length && !anchors.length && !sketch?.t.length && !problem && element("button.quiet", { onclick: move }, "Move"),
      element("button.quiet", { onclick: () => this.#ask({ action: "remove", number }) }, "Remove"));
  }

  #show() {
    const { sensors, obstacles = [], progress, outcome } = this.desk, mode = MODES[this.mode];
    Object.assign(byId("connect"), { hidden: Boolean(sensors), disabled: this.isBusy });
    byId("connected").hidden = !sensors;
    byId("release").disabled = Boolean(progress);
    fill(byId("sensors"), ...Object.entries(sensors ?? {}).map(([name, health]) => sensorRow(name, health)));
    byId("obstacles").hidden = !obstacles.length;
    setText(byId("obstacles"), obstacles.join("\n"));

    byId("preparing").hidden = Boolean(progress || this.editor.take);
    const needsSensors = this.mode !== "zone" && !sensors;
    setText(byId("how"), mode.how);
    setText(byId("go"), mode.go);
    const [typed, name] = ["typed", "name"].map((id) => byId(id).value.trim());
    const isReady = (!typed || TYPED_POINT.test(typed)) && mode.isReady(this.taps.length + Boolean(typed), name);
    byId("go").disabled = this.isBusy || needsSensors || !isReady;
    byId("back").disabled = !this.taps.length;

    byId("recording").hidden = !progress;
    if (progress) this.#showProgress(progress);
    const notes = (texts, tone) => texts.map((text) => element("p.note", { tone }, text));
    const { summary, faults = [], doubts = [] } = outcome ?? {};
    const summaries = notes(summary ? [summary] : [], faults.length ? "" : "good");
    fill(byId("outcome"), ...summaries, ...notes(faults, "bad"), ...notes(doubts, "doubt"));
  }

  #showProgress({ number, elapsed_s, seconds, counts, waypoints, marked, anchors, coverage }) {
    setText(byId("doing"), elapsed_s > seconds && seconds ? "Waiting for a slow sensor" : `Recording take ${number}`);
    setText(byId("elapsed"), `${Math.floor(elapsed_s)} s`);
    setText(byId("counts"), counts.join(" · "));
    setText(byId("coverage"), coverage ?? "");
    byId("coverage").hidden = byId("live-anchors").hidden = !coverage;
    byId("unanchor").disabled = this.isBusy || !anchors.length;
    const share = waypoints.length ? (marked - 1) / (waypoints.length - 1) : seconds && elapsed_s / seconds;
    Object.assign(byId("done"), { hidden: share === null, value: share ?? 0 });
    Object.assign(byId("mark"), { hidden: !waypoints.length, disabled: this.isBusy });
    setText(byId("mark"), `At waypoint ${marked + 1}`);
  }

  points() {
    const { point, route = [] } = this.#progressHere;
    const spots = [point, ...this.#takesHere.map((take) => take.point)].filter(Boolean);
    const anchors = this.#anchorsHere.map(({ x, y }) => [x, y]);
    return [...spots, ...anchors, ...route, ...this.#stretches([...this.takes, ...this.#sketches]).flat()];
  }

  get #progressHere() {
    return (this.switcher.shows(this.desk.progress?.floor) && this.desk.progress) || {};
  }

  /** Dead reckoning with no anchor could lie anywhere, so it is shown only to be given one. */
  get #sketches() {
    return this.takes.filter((take) => take.sketch && (take.anchors.length || take === this.editor.take)).map((take) => take.sketch);
  }

  /** The parts of these routes that lie on the shown floor. */
  #stretches(routes) {
    const stretches = [];
    for (const { route, route_floors: floors } of routes) {
      for (let start = 0, end = 1; end <= route.length; end++) {
        if (floors[end] === floors[start]) continue;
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
    for (const route of this.#stretches(this.takes)) line(route, `${TAKEN}80`, 3);
    for (const route of this.#stretches(this.#sketches)) line(route, `${TAKEN}b0`, 3, [7, 5]);
    for (const { name, x, y } of this.#docksHere) {
      spot([x, y], DOCK, 7);
      if (isInFront) floor.label(pen, name, [x, y], DOCK, 18);
    }
    for (const { number, point, place } of this.#takesHere.filter((take) => take.point)) {
      spot(point, TAKEN, 5);
      if (isInFront && floor.scale > 15) floor.label(pen, place ?? `${number}`, point, "#15703a", 14);
    }
    pen.globalAlpha = 1;
    if (!isInFront) return;

    const { point, route = [], waypoints = [], marked = 0 } = this.#progressHere;
    const planned = this.desk.progress ? waypoints : this.taps;
    line(this.mode === "zone" ? [...planned, ...planned.slice(0, 1)] : planned, DRAFT, 2, [6, 5]);
    line(route, DRAFT, 4);
    for (const [i, at] of [...planned.entries()].reverse()) {
      spot(at, i < marked ? TAKEN : DRAFT, 10, planned.length > 1 && `${i + 1}`);
    }
    for (const { x, y } of this.#anchorsHere) spot([x, y], ANCHOR, 5);
    const here = this.editor.here ?? point ?? (waypoints.length ? null : route.at(-1));
    if (here) spot(here, DRAFT, 8);
    const named = point ?? this.taps.at(-1);
    if (named) floor.label(pen, named.map((metres) => metres.toFixed(2)).join(", "), named, "#9a3412", 21);
  }
}
