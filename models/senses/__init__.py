"""The senses by name. A sense's module is imported only when a bundle holds it."""

from pkgutil import resolve_name

from firmware_bridge.errors import UserError
from models.senses.sense import Sense, SenseModel
from models.site.prior import Site

SENSES = {
    "csi": "models.senses.csi.sense:CellSense",
    "csi_regression": "models.senses.csi.regression:RegressionSense",
    "csi_radio": "models.senses.radio.links:LinkSense",
    "rssi": "models.senses.radio.scans:ScanSense",
    "magnetic": "models.senses.magnetic.sense:MagneticSense",
    "camera": "models.senses.camera.sense:CameraSense",
    "pressure": "models.senses.pressure:PressureSense",
    **dict.fromkeys(
        ("dfloc", "djmdan", "awfloc", "multicnn"), "models.senses.published.sense:PublishedSense"
    ),
}


def start_sense(model: SenseModel, site: Site) -> Sense:
    if model.kind not in SENSES:
        raise UserError(f"The bundle holds a sense {model.kind!r} that this wayfix lacks. Upgrade wayfix.")
    sense_class = resolve_name(SENSES[model.kind])
    try:
        return sense_class(model, site)
    except (LookupError, ValueError, TypeError, ArithmeticError, RuntimeError, MemoryError) as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split()):.200}"
        raise UserError(f"The bundle's {model.kind} sense is malformed ({cause}). Train it again.") from None
