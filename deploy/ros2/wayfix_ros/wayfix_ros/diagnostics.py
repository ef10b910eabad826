"""What the node says of itself and of the agent on `/diagnostics`."""

import json

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

from wayfix_ros.correction import Correction


def agent_problems(status: bytes) -> list[str]:
    try:
        return [str(problem) for problem in json.loads(status).get("problems", [])]
    except (AttributeError, RecursionError, TypeError, ValueError):
        return []


def of_localization(correction: Correction, broker_problem: str | None, now: float) -> DiagnosticStatus:
    fix, why_held = correction.fix, broker_problem or correction.why_held(now)
    level, message = DiagnosticStatus.WARN, "Tracking, with a heading that rests on odometry alone."
    if why_held and correction.odom_in_map is None:
        level, message = DiagnosticStatus.ERROR, f"There is no transform yet. {why_held}"
    elif why_held:
        held = "the initial pose" if correction.corrected_t is None else "the last transform"
        message = f"Holding {held}. {why_held}"
    elif fix and fix.heading is not None:
        level, message = DiagnosticStatus.OK, "Tracking."
    values = {key: getattr(fix, key, None) for key in ("state", "radius95", "floor", "bundle", "frame")}
    if correction.corrected_t is not None:
        values["seconds since the last correction"] = round(now - correction.corrected_t, 1)
    known = [KeyValue(key=key, value=str(value)) for key, value in values.items() if value not in (None, "")]
    return DiagnosticStatus(level=level, name="localization", message=message, values=known)


def of_sensors(problems: list[str]) -> DiagnosticStatus:
    level = DiagnosticStatus.WARN if problems else DiagnosticStatus.OK
    return DiagnosticStatus(level=level, name="sensors", message=" ".join(problems) or "No problem is known.")
