// One device: what it last said, how old that is, and what is wrong with it.

import { ago, now } from "./clock.js";
import { sensorTone } from "./dom.js";

const SILENT_AFTER_MS = 3000, LONGEST_PERIOD_MS = 10000;
const TRAIL_STEP_M = 0.04;
export const TRAIL_MS = 30000;
export const JUMP_M = 1.5; // a longer step is a change of mind, not a path

const SENSE_NAMES = { csi: "CSI", magnetic: "magnetic field", rssi: "signal strength", pressure: "air pressure" };
const SENSE_PROBLEMS = {
  silent: (name) => `No ${name} readings arrive, though the survey had them.`,
  alien: (name) => `The ${name} readings are like nothing in the survey. Has the sensor been moved, or is this place unsurveyed?`,
  "set aside": (name) => `The ${name} readings disagree with the other sensors, so they are ignored for now.`,
  unfamiliar: (name) => `The ${name} readings match the survey poorly here.`,
};

export const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

export class Device {
  heardAt = {}; // by leaf, on the page's clock
  datedAt = {}; // the same, by the message's own time
  periodMs = 0;
  isOnline = true;
  placed = null; // the last fix that had a position
  trail = [];
  shown = null; // the drawn place, which glides after the fix

  constructor(link) {
    this.link = link;
  }

  hear({ leaf, message, heard_s, late_s, period_s }, sentAt) {
    const heardAt = sentAt - 1000 * heard_s, at = heardAt - 1000 * late_s;
    if (leaf === "status") this.isOnline = message.online;
    if (leaf === "status" && !message.online) leaf = "will"; // which names no sensor, and may come much later
    this[leaf] = message;
    this.heardAt[leaf] = heardAt;
    this.datedAt[leaf] = at;
    if (leaf !== "position") return;
    // Where fixes come seldom, silence takes longer to mean anything.
    this.periodMs = Math.min(1000 * period_s, LONGEST_PERIOD_MS);
    if (message.x == null || message.y == null) return;
    if (message.floor !== this.floor) Object.assign(this, { trail: [], shown: null });
    this.placed = message;
    this.datedAt.placed = at;
    const step = this.trail.length ? distance(this.trail.at(-1).place, this.place) : Infinity;
    if (step > TRAIL_STEP_M) this.trail.push({ place: this.place, at, jumped: step > JUMP_M });
    while (at - this.trail[0]?.at > TRAIL_MS) this.trail.shift();
  }

  #isRecent(at) {
    return !this.link.isLost && now() - at < SILENT_AFTER_MS + this.periodMs;
  }

  isFresh(leaf) {
    return this.#isRecent(this.datedAt[leaf]);
  }

  /** Where it is, or was last. */
  get place() {
    return this.placed && [this.placed.x, this.placed.y];
  }

  get floor() {
    return this.placed?.floor;
  }

  get state() {
    if (!this.link.isLive) return "unknown";
    if (!this.isOnline && !(this.heardAt.position > this.heardAt.will + 500)) return "offline";
    if (this.isFresh("position")) return this.position.state;
    return this.#isRecent(this.heardAt.position) ? "delayed" : "silent";
  }

  get isLive() {
    return this.state === "tracking" || this.state === "searching";
  }

  /** Whether `place` is where it is now. */
  get isThere() {
    return this.isLive && this.placed === this.position;
  }

  get hasFreshStatus() {
    return this.link.isLive && this.isOnline && this.isFresh("status");
  }

  /** Pairs of a sentence and its tone, the gravest first. */
  get problems() {
    const heardAt = Math.max(...["position", "status"].map((leaf) => this.heardAt[leaf] ?? -Infinity));
    const heard = heardAt > -Infinity ? `, and was last heard ${ago(heardAt)}` : "";
    const silence = heard ? `It has fallen silent${heard}` : "It has sent no fix or status";
    const isReporting = this.link.isLive && this.isOnline && this.#isRecent(this.heardAt.status);
    const ofState = {
      unknown: heard && [`Last heard ${ago(heardAt)}.`, ""],
      offline: [`Its agent has stopped or lost the network${heard}.`, "bad"],
      silent: [isReporting ? "Its agent runs, but no fixes arrive." : `${silence}. Check its agent and its network.`, "bad"],
      delayed: [`Its newest fix is dated ${ago(this.datedAt.position)}. Its network is slow, or its clock and the view's differ.`, "bad"],
      lost: ["It does not know where it is.", "bad"],
      searching: ["It is not yet sure where it is.", "doubt"],
    }[this.state];
    return [ofState, ...(isReporting ? this.#reportedProblems() : [])].filter(Boolean);
  }

  #reportedProblems() {
    const { sensors = {}, senses = {}, problems = [] } = this.status;
    const ailing = Object.entries(sensors).filter(([, health]) => health.problem);
    const others = problems.filter((problem) => !ailing.some(([, health]) => problem.endsWith(health.problem)));
    // The agent names the cause of a silence better than we can.
    const doubted = Object.entries(senses).filter(([, standing]) =>
      Object.hasOwn(SENSE_PROBLEMS, standing) && !(standing === "silent" && ailing.length));
    return [
      ...ailing.map(([name, health]) => [`${name} is ${health.state}. ${health.problem}`, sensorTone(health)]),
      ...others.map((problem) => [problem, "doubt"]),
      ...doubted.map(([sense, standing]) => [SENSE_PROBLEMS[standing](senseName(sense)), "doubt"]),
    ];
  }

  get usedSenses() {
    const senses = this.hasFreshStatus ? Object.entries(this.status.senses ?? {}) : [];
    return senses.filter(([, standing]) => standing === "used").map(([sense]) => senseName(sense));
  }
}

function senseName(sense) {
  return Object.hasOwn(SENSE_NAMES, sense) ? SENSE_NAMES[sense] : sense;
}
