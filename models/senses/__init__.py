"""The senses by name. A sense's module is imported only when a bundle holds it."""

from pkgutil import resolve_name

from firmware_bridge.errors import UserError
from models.senses.sense import Sense, SenseModel

SENSES = {
    "csi": "models.senses.csi.sense:CsiSense",
    "dfloc": "models.senses.published.sense:PublishedSense",
    "djmdan": "models.senses.published.sense:PublishedSense",
    "awfloc": "models.senses.published.sense:PublishedSense",
    "multicnn": "models.senses.published.sense:PublishedSense",
    "rssi": "models.senses.rssi.sense:RssiSense",
    "magnetic": "models.senses.magnetic.sense:MagneticSense",
    "camera": "models.senses.camera.sense:CameraSense",
}


def start_sense(model: SenseModel) -> Sense:
    if model.kind not in SENSES:
        raise UserError(f"The bundle holds a sense {model.kind!r} that this wayfix lacks. Upgrade wayfix.")
    sense_class = resolve_name(SENSES[model.kind])
    try:
        return sense_class(model)
    except (LookupError, ValueError, TypeError, ArithmeticError, RuntimeError, MemoryError) as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split()):.200}"
        raise UserError(f"The bundle's {model.kind} sense is malformed ({cause}). Train it again.") from None
