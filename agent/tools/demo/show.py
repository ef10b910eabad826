"""Running the demo, and printing its fixes beside the truth."""

import logging
import math
import multiprocessing
import threading
from collections.abc import Callable

import msgspec

from agent.config import Config, Mqtt
from agent.runtime.agent import Agent
from agent.runtime.drift_watch import DriftWatch
from agent.runtime.hypotheses import HypothesesPublisher
from agent.runtime.mqtt.embedded import LOOPBACK, embedded_broker
from agent.runtime.mqtt.messages import Pose
from agent.runtime.part import Part, Tick
from agent.runtime.rehearsal import rehearse
from agent.tools.demo import BUNDLE
from agent.tools.demo.robot import Robot
from agent.tools.view.launch import open_browser
from agent.tools.view.server import serve_view
from models.bundle_file import load_bundle

log = logging.getLogger(__name__)

PRINT_PERIOD_S = 1.0
HEADER = "  time  state         fix, m        truth, m      error  radius  sensors (all simulated)"


class Narrator(Part):
    """Prints a fix each second, publishes the truth for the view, and ends the demo on time."""

    def __init__(
        self, agent: Agent, robot: Robot, duration_s: float, stop: threading.Event, say: Callable[[str], None]
    ) -> None:
        self._agent, self._robot, self._duration_s, self._stop, self._say = (
            agent,
            robot,
            duration_s,
            stop,
            say,
        )
        self._first_t: float | None = None
        self._next_line_s = 0.0
        self._errors: list[float] = []

    def tick(self, tick: Tick) -> None:
        fix, (x, y, heading) = tick.fix, self._robot.pose_at(tick.now).tolist()
        truth = Pose(t=fix.t, x=x, y=y, heading=math.remainder(heading, math.tau))
        self._agent.connection.publish(self._agent.topic("truth"), msgspec.json.encode(truth))
        if self._first_t is None:
            if fix.x is None:
                return
            self._first_t = tick.now
            self._say(HEADER)
        elapsed_s = tick.now - self._first_t
        line = f"{elapsed_s:5.0f}s  {fix.state:<10}"
        if fix.x is not None and fix.y is not None:
            error = math.hypot(fix.x - x, fix.y - y)
            line += f"{fix.x:6.2f}{fix.y:7.2f}  {x:6.2f}{y:7.2f}  "
            line += f"{error:7.2f}{fix.radius95:8.2f}  {' '.join(fix.sensors)}"
            if fix.state == "tracking":
                self._errors.append(error)
        if elapsed_s >= self._next_line_s:
            self._next_line_s += PRINT_PERIOD_S
            try:
                self._say(line)
            except BrokenPipeError:
                self._stop.set()
        if elapsed_s >= self._duration_s:
            self._stop.set()

    def close(self) -> None:
        if self._errors:
            log.info("Mean error while tracking: %.2f m (simulated).", sum(self._errors) / len(self._errors))


def run_demo(
    port: int, duration_s: float, browse: bool, stop: threading.Event, say: Callable[[str], None]
) -> None:
    config = Config(site="demo", device="robot", mqtt=Mqtt(host=LOOPBACK, port=port))
    bundle = load_bundle(BUNDLE)
    # The first start compiles every kernel. A second process puts the devices' half in the cache.
    helper = multiprocessing.get_context("fork").Process(target=lambda: Robot().warm_up(), daemon=True)
    helper.start()
    rehearse(bundle)
    helper.join()
    robot = Robot()
    with embedded_broker(port), serve_view(config.mqtt, bundle.plans()) as url:
        agent = Agent(config, bundle, robot.feeds, simulated=True)
        agent.parts += [
            DriftWatch(agent),
            HypothesesPublisher(agent),
            Narrator(agent, robot, duration_s, stop, say),
        ]
        log.info("Watch it at %s\nor with: mosquitto_sub -p %d -t '%s'", url, port, agent.topic("position"))
        robot.warm_up()
        if browse:
            open_browser(url)
        robot.start(stop)
        agent.run(stop)
