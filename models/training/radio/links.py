"""Training the radio map on CSI's slow features."""

import msgspec
import numpy as np

from models.recording import Recording
from models.senses.csi.links import describe, find_links, packets_of
from models.senses.radio.links import POWER, QUANTITIES, link_levels, slow_features
from models.senses.radio.sense import Levels
from models.senses.sense import SenseModel
from models.training.radio import fit_radio_map

BELOW_WEAKEST_DB = 10.0


def fit_links(recordings: list[Recording]) -> SenseModel:
    links = find_links(recordings)
    features = {
        take: {
            link: (t, slow_features(np.ascontiguousarray(h)))
            for link, (t, h) in packets_of(take, links).items()
        }
        for take in recordings
    }
    everything = np.concatenate([db for of_take in features.values() for _, db in of_take.values()])
    zeros_db = np.quantile(everything, 0.001, axis=0) - BELOW_WEAKEST_DB

    def levels_of(take: Recording) -> Levels:
        parts = [link_levels(link, t, db, zeros_db) for link, (t, db) in features[take].items()]
        return Levels(*map(np.concatenate, zip(*parts, strict=True)))

    heard = [take for take in recordings if features[take]]
    fitted = fit_radio_map(heard, levels_of, np.arange(QUANTITIES * len(links)) % QUANTITIES == POWER, "CSI")
    settings = fitted.settings | {"links": msgspec.to_builtins(links)}
    return SenseModel(
        "csi_radio", settings, fitted.arrays | {"zeros_db": zeros_db}, layout={"csi": describe(links)}
    )
