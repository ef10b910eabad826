// Joins the stream of events to the floor and the panels.

import { Devices } from "./devices.js";
import { byId, press, setText } from "./dom.js";
import { Floor } from "./floor.js";
import { Switcher } from "./switcher.js";
import { Zones } from "./zones.js";

const LIST_EVERY_MS = 200;

const scene = await (await fetch("scene")).json();
const switcher = new Switcher(scene.plans);
export const floor = new Floor();
export const devices = new Devices(scene, floor, switcher);
const zones = new Zones(scene.zones, switcher);
const survey = scene.surveys ? new (await import("./survey.js")).Survey(floor, zones, switcher) : null;

switcher.onChange = () => {
  floor.showPlan(switcher.plan);
  survey?.followFloor();
};
switcher.onChange();
floor.layers = [zones, survey, devices].filter(Boolean);
floor.onTap = (point) => (byId("survey").hidden ? devices.chooseNear(point) : survey.place(point));
setText(byId("site"), scene.site ?? "");
setText(byId("no-devices"), `No device has published on ${scene.broker} yet. Start one with “wayfix run”.`);

for (const tab of byId("tabs").children) {
  tab.onclick = () => {
    press(byId("tabs"), tab);
    for (const id of ["devices", "survey"]) byId(id).hidden = id !== tab.dataset.tab;
    byId("map").classList.toggle("placing", tab.dataset.tab === "survey");
    floor.redraw();
  };
}
if (survey) {
  byId("tabs").hidden = false;
  byId("tabs").lastElementChild.click();
}

const events = new EventSource("events");
events.onerror = () => setText(byId("link"), "view stopped", "bad");
events.onmessage = ({ data }) => {
  const { connected, desk, notices } = JSON.parse(data);
  for (const notice of notices) devices.hear(notice);
  if (connected !== undefined) setText(byId("link"), connected ? "live" : "no broker", connected ? "good" : "doubt");
  if (desk) survey.hear(desk);
  floor.redraw();
};
setInterval(() => {
  devices.list();
  floor.redraw();
}, LIST_EVERY_MS);
