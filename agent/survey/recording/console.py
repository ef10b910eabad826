"""Surveying at a terminal, or from a script. Summaries go to stdout; prompts and warnings to stderr."""

import os
import re
import select
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from agent.config import Config, Spot, convert
from agent.progress import progress
from agent.runtime.signals import STOP_SIGNALS
from agent.survey.editing import remove
from agent.survey.labels import checked_point, describe_label
from agent.survey.recording.modes import Driven, Mode, Roaming, Standing, Walking
from agent.survey.recording.recorder import Outcome
from agent.survey.recording.session import AGENT_HOLDS_SENSORS, TICK_S, Session, open_session
from agent.survey.route import Point
from agent.survey.store import Survey
from firmware_bridge.errors import UserError
from firmware_bridge.floors import floor_name

QUIET_START_S = 2.0  # sensors may take this long to start without a word about it
POSE_WAIT_S = 1.5  # a robot that has poses sends one every second
COVERAGE_PERIOD_S = 5.0
UNDO = "undo"


class Console:
    def __init__(
        self, session: Session, visit: str | None, name: str | None, floor: str | None, wait_s: float
    ) -> None:
        self._session, self._visit, self._name, self._floor = session, visit, name, floor
        self._wait_s = wait_s
        self._reported: Outcome | None = None
        self.is_short = False  # whether the last take lacks a sensor

    def record(self, mode: Mode) -> None:
        self._wait_until_ready(mode)
        self._begin(mode)
        say("Recording. Ctrl-C stops, and keeps the take.")
        total = round(mode.seconds) if mode.seconds else None
        for _ in progress(iter(lambda: self._session.wait(1.0) is None, False), "recording", "second", total):
            pass
        self.report()

    def drive(self, drive: Driven) -> None:
        self._wait_until_ready(drive)
        give_up_t = time.monotonic() + POSE_WAIT_S
        while not self._session.hears_poses and time.monotonic() < give_up_t:
            time.sleep(TICK_S)
        if self._session.hears_poses:
            self.record(drive)
        else:
            self.roam(drive)

    def roam(self, mode: Roaming) -> None:
        self._wait_until_ready(mode)
        self._begin(mode)
        say("Recording with no poses; `wayfix map` will find the path. Ctrl-C stops, and keeps the take.")
        say(f"At a known spot, type its x y or a dock's name, and Enter. {UNDO!r} removes the last anchor.")
        due_t, has_input = time.monotonic() + COVERAGE_PERIOD_S, True
        while self._session.wait(TICK_S) is None:
            if has_input and is_line_waiting():
                line = read_line()
                has_input = line is not None
                self._anchor_as_told(line)
            if time.monotonic() >= due_t and (now := self._session.progress()):
                due_t = time.monotonic() + COVERAGE_PERIOD_S
                say(f"{now.elapsed_s:.0f} s: {now.coverage or 'labelled by poses'}")
        self.report()

    def _anchor_as_told(self, line: str | None) -> None:
        try:
            if line and line.casefold() == UNDO:
                say(self._session.withdraw_anchor())
            elif line:
                say(self._session.anchor(parse_spot(line, self._session.config)))
        except UserError as error:
            warn(str(error))

    def stand_where_told(self, seconds: float) -> None:
        self._wait_until_ready()
        say(
            f"At each spot, type its x y or its name. {UNDO!r} removes the last take, and an empty line ends."
        )
        numbers: list[int] = []
        while answer := ask("Where are you?"):
            try:
                if answer.casefold() != UNDO:
                    point = parse_point(answer)
                    self.record(Standing(point, None if point else answer, seconds))
                    numbers += [self._reported.number] if self._reported and self._reported.number else []
                elif numbers:
                    remove(self._session.survey, [numbers[-1]])
                    click.echo(f"Removed take {numbers.pop()}.")
                else:
                    say("There is no take to undo.")
            except UserError as error:
                warn(str(error))

    def walk(self, walk: Walking) -> None:
        self._wait_until_ready()
        labels = [describe_label(point, None) for point in walk.waypoints]
        if ask(f"Go to {labels[0]}. Press Enter as you set off.") is None:
            raise UserError("The input ended before the walk began. Send a line at each waypoint.")
        self._begin(walk)
        while not self._session.outcome:
            answer = ask(f"Walk to {labels[len(walk.marks)]}. Press Enter as you pass it.")
            if answer is None or self._session.outcome:
                break
            is_labelled, said = self._session.mark()
            (say if is_labelled else warn)(said)

    def report(self) -> None:
        """End the take, and say how it went, once."""
        outcome = self._session.stop()
        if outcome and outcome is not self._reported:
            self._reported, self.is_short = outcome, bool(outcome.faults)
            click.echo(outcome.summary)
            for problem in outcome.faults + outcome.doubts:
                warn(problem)

    def _begin(self, mode: Mode) -> None:
        self._session.begin(mode, self._name, self._visit, self._floor)

    def _wait_until_ready(self, mode: Mode | None = None) -> None:
        began_t, said = time.monotonic(), set()
        while obstacles := self._session.obstacles(mode):
            waited_s = time.monotonic() - began_t
            if waited_s > self._wait_s or AGENT_HOLDS_SENSORS in obstacles:
                raise UserError("\n".join(obstacles))
            if waited_s > QUIET_START_S:
                for obstacle in (obstacle for obstacle in obstacles if obstacle not in said):
                    say(f"Waiting: {obstacle}")
                said.update(obstacles)
            time.sleep(TICK_S)


@contextmanager
def open_console(
    folder: Path, config: Config, visit: str | None, name: str | None, floor: str | None, wait_s: float
) -> Iterator[Console]:
    """Ctrl-C, SIGTERM or a closed terminal ends the take and keeps it. Exits with 1 if it lacks a sensor."""
    floor = None if floor is None else floor_name(floor)
    for number in STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    with open_session(Survey.open_or_begin(folder), config) as session:
        console = Console(session, visit, name, floor, wait_s)
        with suppress(KeyboardInterrupt):
            yield console
        console.report()
    if console.is_short:
        sys.exit(1)


def ask_for_route() -> list[Point]:
    say("Type each waypoint's x y, in the order that you will pass them. An empty line ends the route.")
    say("With odometry or an IMU, you may give none, and walk freely.")
    route: list[Point] = []
    while answer := ask(f"Waypoint {len(route) + 1}:"):
        try:
            if (point := parse_point(answer)) is None:
                raise UserError("A waypoint is two numbers, such as 3.5 2.")
            route.append(point)
        except UserError as error:
            warn(str(error))
    return route


def parse_point(text: str) -> Point | None:
    """`3.5 2`, `3.5,2`, `(3.5, 2)` or `3,5; 2`. None for a name: it has a letter, or is one whole number."""
    if re.search(r"[^\W\d]", text) or text.isdecimal():
        return None
    bare = text.strip("() ").replace("−", "-")
    try:
        x, y = re.split(r"\s*;\s*|\s*,\s+|\s+", bare) if re.search(r"[\s;]", bare) else bare.split(",")
        point = float(x.replace(",", ".")), float(y.replace(",", "."))
    except ValueError:
        raise UserError(f"{text!r} is not a point. Type x and y in metres, such as 3.5 2.") from None
    return checked_point(point)


def parse_spot(text: str, config: Config) -> Spot:
    """A dock's name, or a point, which may be followed by `on FLOOR`."""
    where, _, floor = text.partition(" on ")
    if any(dock.name == text for dock in config.dock) or (point := parse_point(where)) is None:
        return config.dock_named(text)
    return convert({"x": point[0], "y": point[1], "floor": floor}, Spot, "the anchor")


def ask(prompt: str) -> str | None:
    """None at the end of the input."""
    click.echo(f"{prompt} ", err=True, nl=not sys.stdin.isatty())
    return read_line()


def read_line() -> str | None:
    """Unbuffered, so that no later line hides from `is_line_waiting`."""
    try:
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as stdin:
            line = stdin.readline()
    except OSError:  # as under nohup
        return None
    return line.decode(sys.stdin.encoding, "replace").strip() if line else None


def is_line_waiting() -> bool:
    if sys.stdin is None or (sys.stdin.isatty() and not _is_in_foreground()):
        return False
    return bool(select.select([sys.stdin], [], [], 0)[0])


def _is_in_foreground() -> bool:
    """A job in the background that read its terminal would be stopped, and its take with it."""
    try:
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:  # the terminal does not control this process
        return True


def say(text: str) -> None:
    click.echo(text, err=True)


def warn(text: str) -> None:
    """With the bell, because the surveyor is not looking at the screen."""
    click.secho("\a" * sys.stderr.isatty() + text, err=True, fg="yellow")
