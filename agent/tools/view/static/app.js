// Joins the server's news to the floor and the panels.

import { ago } from "./clock.js";
import { Devices } from "./devices.js";
import { byId, press, setNote, setText } from "./dom.js";
import { Floor } from "./floor.js";
import { Link } from "./link.js";
import { Switcher } from "./switcher.js";
import { Zones } from "./zones.js";

const LIST_EVERY_MS = 200;

const link = new Link();
const scene = await link.scene();
const switcher = new Switcher(scene.plans);
export const floor = new Floor();
export const devices = new Devices(scene, link, floor, switcher);
const zones = new Zones(scene.zones, switcher);
const survey = scene.surveys ? new (await import("./survey.js")).Survey(scene, link, floor, zones, switcher) : null;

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
    floor.follow(null);
    survey.stopEditing();
    floor.redraw();
  };
}
if (survey) {
  byId("tabs").hidden = false;
  byId("tabs").lastElementChild.click();
}

function showLink() {
  if (link.isLost) setText(byId("link"), "Connection lost", "bad");
  else if (link.hasBroker) setText(byId("link"), "live", "good");
  else if (link.hasBroker === false) setText(byId("link"), "no broker", "doubt");
  const lost = `The view last answered ${ago(link.heardAt)}. Check the network, and that “wayfix view” still runs.`;
  setNote(byId("lost"), link.isLost && lost);
  const lacksBroker = link.hasBroker === false && !link.isLost;
  setNote(byId("no-broker"), lacksBroker && `The view cannot reach the broker at ${scene.broker}, so it hears no device.`);
}

link.listen(scene.run, ({ desk, notices }, sentAt) => {
  for (const notice of notices) devices.hear(notice, sentAt);
  if (desk) survey.hear(desk, sentAt);
  showLink();
  floor.redraw();
});
setInterval(() => {
  showLink();
  devices.list();
  survey?.show();
  floor.redraw();
}, LIST_EVERY_MS);
