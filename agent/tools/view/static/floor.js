// The floor: the plan or a grid, panning and zooming, and a canvas for what moves.

import { byId, setText } from "./dom.js";

const MARGIN_PX = 30;
const LABELS_PX = 24; // the strips along the top and the left that hold the grid's numbers
const TAP_PX = 6;
const MIN_SCALE = 0.05, MAX_SCALE = 2000; // pixels a metre
const ROOM_M = 2; // around what lies off the plan
const FOLLOWED_SCALE = 15; // at least
const EMPTY_BOX = [0, 0, 10, 8];
const FONT = "600 12px Inter, system-ui, sans-serif";

export class Floor {
  /** Each has `draw(pen, floor, elapsedS)`, which returns true while it moves, and `points()` to keep in view. */
  layers = [];
  onTap = () => {};
  scale = 50;
  #centre = [0, 0];
  #size = [1, 1];
  #box = null; // what is kept in view; null once the user has taken over
  #followsContent = true;
  #followed = null; // gives the point to keep in the middle
  #pointers = new Map();
  #travelPx = 0;
  #groundIsStale = true;
  #isRequested = false;
  #drawnAt = 0;

  constructor() {
    new ResizeObserver(() => this.#resize()).observe(byId("map"));
    const canvas = byId("figures");
    canvas.onpointerdown = (event) => this.#press(event);
    canvas.onpointermove = (event) => this.#drag(event);
    canvas.onpointerup = canvas.onpointercancel = (event) => this.#release(event);
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.#zoom(Math.exp(-event.deltaY / 500), [event.offsetX, event.offsetY]);
    };
    byId("zoom-in").onclick = () => this.#zoom(1.5, this.toScreen(this.#centre));
    byId("zoom-out").onclick = () => this.#zoom(1 / 1.5, this.toScreen(this.#centre));
    byId("zoom-fit").onclick = () => {
      this.follow(null);
      this.fit();
    };
  }

  toScreen([x, y]) {
    const [width, height] = this.#size;
    return [width / 2 + (x - this.#centre[0]) * this.scale, height / 2 - (y - this.#centre[1]) * this.scale];
  }

  toSite([left, top]) {
    const [width, height] = this.#size;
    return [this.#centre[0] + (left - width / 2) / this.scale, this.#centre[1] - (top - height / 2) / this.scale];
  }

  showPlan(plan) {
    if (plan !== this.plan) {
      this.plan = plan;
      this.picture = plan && Object.assign(new Image(), { src: plan.picture, onload: () => this.#moved() });
    }
    this.fit(); // floors need not line up
  }

  fit() {
    this.#followsContent = true;
    this.#box = null;
    this.redraw();
  }

  follow(where) {
    this.#followed = where;
    this.redraw();
  }

  get isFollowing() {
    return Boolean(this.#followed);
  }

  redraw() {
    if (!this.#isRequested) requestAnimationFrame((now) => this.#draw(now));
    this.#isRequested = true;
  }

  /** Adds a line through points of the site to a new path. */
  trace(pen, points) {
    pen.beginPath();
    for (const point of points) pen.lineTo(...this.toScreen(point));
  }

  disc(pen, point, radiusPx) {
    pen.beginPath();
    pen.arc(...this.toScreen(point), Math.max(radiusPx, 0), 0, 2 * Math.PI);
  }

  label(pen, text, point, colour, abovePx) {
    const [left, top] = this.toScreen(point);
    const short = text.length > 32 ? `${text.slice(0, 31)}…` : text;
    Object.assign(pen, { lineWidth: 3, strokeStyle: "#ffffffe0", fillStyle: colour });
    pen.strokeText(short, left, top - abovePx);
    pen.fillText(short, left, top - abovePx);
  }

  #draw(now) {
    this.#isRequested = false;
    if (this.#followsContent) this.#keepInView();
    this.#centreOn(this.#followed?.());
    if (this.#groundIsStale) this.#drawGround();
    const pen = this.#cleanPen("figures");
    const elapsedS = Math.min(now - this.#drawnAt, 250) / 1000;
    this.#drawnAt = now;
    if (this.layers.map((layer) => layer.draw(pen, this, elapsedS)).some(Boolean)) this.redraw();
  }

  #cleanPen(id) {
    const pen = byId(id).getContext("2d");
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, ...this.#size);
    return Object.assign(pen, { font: FONT, textAlign: "center", textBaseline: "middle", lineJoin: "round" });
  }

  #centreOn(point) {
    if (!point || point.every((metres, axis) => metres === this.#centre[axis])) return;
    if (this.#followsContent) this.scale = Math.max(this.scale, FOLLOWED_SCALE);
    this.#centre = point;
    this.#followsContent = false;
    this.#groundIsStale = true;
  }

  /** Shows the plan, and widens whenever something leaves the view, but does not move a plan that is being tapped. */
  #keepInView() {
    if (this.#box && this.plan && byId("map").classList.contains("placing")) return;
    const grow = (room) => ([x0, y0, x1, y1], [x, y]) =>
      [Math.min(x0, x - room), Math.min(y0, y - room), Math.max(x1, x + room), Math.max(y1, y + room)];
    const nothing = [Infinity, Infinity, -Infinity, -Infinity];
    const box = this.#box ?? (this.plan ? this.#planCorners() : []).reduce(grow(0), nothing);
    const isOutside = ([x, y]) => x < box[0] || y < box[1] || x > box[2] || y > box[3];
    const outside = this.layers.flatMap((layer) => layer.points()).filter(isOutside);
    if (this.#box && !outside.length) return;
    this.#box = outside.reduce(grow(ROOM_M), box);
    const [x0, y0, x1, y1] = this.#box[0] < Infinity ? this.#box : EMPTY_BOX;
    const [width, height] = this.#size.map((px) => Math.max(px - 2 * MARGIN_PX, 1));
    this.#centre = [(x0 + x1) / 2, (y0 + y1) / 2];
    this.scale = Math.max(Math.min(width / (x1 - x0), height / (y1 - y0), MAX_SCALE), MIN_SCALE);
    this.#groundIsStale = true;
  }

  #planCorners() {
    const { origin: [x, y, yaw], size_m: [width, height] } = this.plan;
    const [cos, sin] = [Math.cos(yaw), Math.sin(yaw)];
    return [[0, 0], [width, 0], [width, height], [0, height]].map(([u, v]) =>
      [x + u * cos - v * sin, y + u * sin + v * cos]);
  }

  #drawGround() {
    this.#groundIsStale = false;
    const pen = this.#cleanPen("ground");
    if (this.picture?.naturalWidth) {
      const { origin: [x, y, yaw], size_m: [width, height] } = this.plan;
      pen.save();
      pen.translate(...this.toScreen([x, y]));
      pen.rotate(-yaw);
      const place = [0, -height * this.scale, width * this.scale, height * this.scale];
      pen.imageSmoothingEnabled = place[2] < 2 * this.picture.naturalWidth; // a coarse map keeps sharp walls
      pen.drawImage(this.picture, ...place);
      Object.assign(pen, { globalCompositeOperation: "screen", fillStyle: "#475569" }); // black becomes slate
      pen.fillRect(...place);
      pen.restore();
    }
    this.#drawGrid(pen);
  }

  #drawGrid(pen) {
    const decade = 10 ** Math.floor(Math.log10(45 / this.scale));
    const step = [1, 2, 5, 10].map((n) => n * decade).find((metres) => metres * this.scale >= 45);
    const [width, height] = this.#size;
    const [[x0, y1], [x1, y0]] = [this.toSite([0, 0]), this.toSite(this.#size)];
    const ticks = (from, to) =>
      Array.from({ length: (to - from) / step + 1 }, (_, i) => +((Math.ceil(from / step) + i) * step).toFixed(3));
    pen.font = "10px Inter, system-ui, sans-serif";
    for (const [colour, isLabel] of [["#64748b1f", false], ["#7c889b", true]]) {
      pen.fillStyle = colour;
      for (const x of ticks(x0 + LABELS_PX / this.scale, x1)) {
        const left = Math.round(this.toScreen([x, 0])[0]);
        isLabel ? pen.fillText(x, left, 10) : pen.fillRect(left, 18, 1, height);
      }
      for (const y of ticks(y0, y1 - LABELS_PX / this.scale)) {
        const top = Math.round(this.toScreen([0, y])[1]);
        isLabel ? pen.fillText(y, 12, top) : pen.fillRect(LABELS_PX, top, width, 1);
      }
    }
    setText(byId("scale"), `${+step.toFixed(3)} m`);
    byId("scale").style.width = `${step * this.scale}px`;
  }

  #resize() {
    this.#size = [byId("map").clientWidth, byId("map").clientHeight];
    const [width, height] = this.#size.map((px) => Math.round(px * devicePixelRatio));
    for (const id of ["ground", "figures"]) Object.assign(byId(id), { width, height });
    this.#box = null;
    this.#moved();
  }

  #moved() {
    this.#groundIsStale = true;
    this.redraw();
  }

  #zoom(factor, about) {
    const held = this.toSite(about);
    this.scale = Math.min(Math.max(this.scale * factor, MIN_SCALE), MAX_SCALE);
    this.#pan(this.toScreen(held), about);
  }

  #pan(from, to) {
    this.#centre = [this.#centre[0] - (to[0] - from[0]) / this.scale, this.#centre[1] + (to[1] - from[1]) / this.scale];
    this.#followsContent = false;
    this.#moved();
  }

  #press(event) {
    event.target.setPointerCapture(event.pointerId);
    this.#travelPx = this.#pointers.size ? Infinity : 0;
    this.#pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
  }

  #drag(event) {
    const to = [event.offsetX, event.offsetY], from = this.#pointers.get(event.pointerId);
    setText(byId("cursor"), `${this.toSite(to).map((metres) => metres.toFixed(2)).join(", ")} m`);
    if (!from) return;
    const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    const other = [...this.#pointers.values()].find((pointer) => pointer !== from);
    this.#pointers.set(event.pointerId, to);
    this.#travelPx += apart(from, to);
    if (other) this.#zoom((apart(to, other) || 1) / (apart(from, other) || 1), other);
    if (other || this.#travelPx <= TAP_PX) return;
    this.follow(null);
    this.#pan(from, to);
  }

  #release(event) {
    if (this.#pointers.delete(event.pointerId) && event.type === "pointerup" && this.#travelPx <= TAP_PX) {
      if (!this.plan && byId("map").classList.contains("placing")) this.#followsContent = false;
      this.onTap(this.toSite([event.offsetX, event.offsetY]));
    }
  }
}
