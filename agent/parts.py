"""Which parts run beside the estimator, such as updates, the recorder and each output format."""

from typing import TYPE_CHECKING

from agent.incidents.chronicle import Chronicle
from agent.runtime.drift_watch import DriftWatch
from agent.runtime.hypotheses import HypothesesPublisher
from agent.runtime.outputs.home_assistant import Discovery
from agent.runtime.outputs.ros2 import PoseWithCovariance
from agent.runtime.outputs.vda5050 import Visualization
from agent.runtime.outputs.zone_events import ZoneEvents
from agent.runtime.outputs.zones import Zones
from agent.runtime.part import Part
from agent.runtime.state import RECENT, state_dir
from agent.updates.receiver import Receiver
from agent.updates.swap import Swapper

if TYPE_CHECKING:
    from agent.runtime.agent import Agent


def parts_for(agent: "Agent") -> list[Part]:
    """Those of `wayfix run`."""
    parts: list[Part] = []
    if agent.config.bundle is None:
        parts.append(Swapper(agent))  # first, since it settles which bundle the others start with
    parts.append(Receiver(agent))
    parts.append(HypothesesPublisher(agent))
    parts.append(DriftWatch(agent))
    parts.append(chronicle := Chronicle(agent))
    if agent.config.recorder.disk_mb:
        from agent.incidents.recorder import FlightRecorder

        parts.append(FlightRecorder(agent, chronicle))
    if agent.config.keep_takes_mb:
        from agent.survey.keeper import Keeper

        parts.append(Keeper(agent, state_dir(agent.config) / RECENT, round(agent.config.keep_takes_mb * 1e6)))
    return parts + _formats_for(agent)


def _formats_for(agent: "Agent") -> list[Part]:
    config = agent.config
    zones = Zones(config.zone) if config.zone else None
    parts: list[Part] = [ZoneEvents(agent, zones)] if zones else []
    if config.vda5050:
        parts.append(Visualization(agent, config.vda5050))
    if config.ros2:
        parts.append(PoseWithCovariance(agent, config.ros2))
    if config.home_assistant:
        parts.append(Discovery(agent, config.home_assistant, zones))
    return parts
