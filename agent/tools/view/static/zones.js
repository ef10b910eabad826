// The configuration's zones, on the floor.

const COLOUR = "#0f766e";

export class Zones {
  constructor(all, switcher) {
    this.switcher = switcher;
    this.set(all);
  }

  set(all) {
    this.all = all;
    for (const zone of all) this.switcher.learn(zone.floor);
  }

  get #shown() {
    return this.all.filter((zone) => this.switcher.shows(zone.floor));
  }

  points() {
    return this.#shown.flatMap((zone) => zone.polygon);
  }

  draw(pen, floor) {
    for (const { name, polygon } of this.#shown) {
      floor.trace(pen, polygon);
      pen.closePath();
      Object.assign(pen, { fillStyle: `${COLOUR}14`, strokeStyle: `${COLOUR}66`, lineWidth: 1 });
      pen.fill();
      pen.stroke();
      const middle = [0, 1].map((axis) => polygon.reduce((sum, corner) => sum + corner[axis], 0) / polygon.length);
      floor.label(pen, name, middle, COLOUR, 0);
    }
  }
}
