"""Bundles of format 1, in today's structures."""

from dataclasses import asdict, replace
from typing import Any

import msgspec
import numpy as np

from models.senses.csi.regression import Regression
from models.senses.magnetic import field_map
from models.senses.radio.radio_map import RadioMap, RadioSettings, Weights
from models.senses.radio.scans import ZERO_DBM
from models.senses.sense import SenseModel
from models.site.grid import Grid
from models.site.prior import Straying

UNHEARD_DBM = -95.0  # format 1 mapped an access point that was out of range as this weak


def card_from_format1(card: dict[str, Any]) -> dict[str, Any]:
    return card | {
        "radius_margin_m": card.get("radius_margin_m", {}).get("tracking", 0.0),
        "motion": card.get("motion", {}) | {"levels_field": False},
        "straying": msgspec.to_builtins(Straying(3.0, 4.0)),  # it favoured no path
    }


def senses_from_format1(models: list[SenseModel]) -> list[SenseModel]:
    converters = {"csi": _csi, "magnetic": _magnetic, "rssi": _rssi}
    return [new for model in models for new in converters.get(model.kind, lambda same: [same])(model)]


def _csi(model: SenseModel) -> list[SenseModel]:
    """The regression was part of this sense."""
    prefix, arrays = "regression_", model.arrays
    cells = replace(model, arrays={name: a for name, a in arrays.items() if not name.startswith(prefix)})
    if not (scale_m := model.settings["regression_scale_m"]):
        return [cells]
    regression = Regression(**{n.removeprefix(prefix): a for n, a in arrays.items() if n.startswith(prefix)})
    settings = {"features": model.settings["features"], "scale_m": scale_m}
    settings["novel_distance"] = regression.novel_distance()
    scaling = {name: array for name, array in arrays.items() if name.startswith("mean_and_gain")}
    return [
        cells,
        SenseModel("csi_regression", settings, asdict(regression) | scaling, {}, model.layout, model.weight),
    ]


def _magnetic(model: SenseModel) -> list[SenseModel]:
    """The map was a dense rectangle, whose corner held the site's mean field."""
    table = model.arrays["field"].astype(np.float32).reshape(-1, 5)
    is_searched = model.arrays["surveyed"].ravel()
    nodes = np.flatnonzero((table != table[0]).any(axis=1) | is_searched)
    arrays = field_map.as_arrays(_grid(model, nodes), table[np.append(nodes, 0)], is_searched[nodes])
    settings = model.settings | {"persistence_m": 0.25 if model.settings["has_headings"] else 0.1}
    return [replace(model, settings=settings, arrays=arrays)]


def _rssi(model: SenseModel) -> list[SenseModel]:
    """Every access point had a level at every node, in half dB below 0 dBm."""
    old, dbm = model.settings, -0.5 * model.arrays["levels"]
    quantity, node = (dbm > UNHEARD_DBM + 1).nonzero()
    chance = ((dbm[quantity, node] - UNHEARD_DBM) / 10).clip(0, 1)
    spread_db = np.full(
        len(dbm), np.hypot(np.median(model.arrays["spread_db"].astype(float)), old["noise_db"])
    )
    entries = quantity, node, chance, dbm[quantity, node] - ZERO_DBM
    arrays = RadioMap.as_arrays(
        _grid(model, model.arrays["nodes"]), entries, spread_db, np.ones(len(dbm), bool)
    )
    settings = RadioSettings(
        window_s=float(np.clip(old["scan_period_s"], 1, 6)) if old["surveyed_moving"] else 4.0,
        period_s=old["scan_period_s"],
        persistence_m=max(old["usual_speed"] * 2, 0.25),
        noise_db=old["noise_db"],
        weights=Weights(level=6.0),
    )
    return [
        replace(
            model,
            settings=msgspec.to_builtins(settings) | {"salt": old["salt"]},
            arrays=arrays | {"hashes": model.arrays["hashes"]},
        )
    ]


def _grid(model: SenseModel, nodes: np.ndarray) -> Grid:
    """Nodes were numbered along y first."""
    old = model.settings["grid"]
    return Grid(np.column_stack(np.divmod(nodes, old["rows"])), old["step_m"], (old["x0"], old["y0"]))
