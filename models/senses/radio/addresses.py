"""Access points and beacons as a bundle knows them: by salted hashes, never by their addresses."""

import hashlib
from functools import lru_cache

import numpy as np

from models.senses.radio.sense import STRANGER
from models.senses.sense import SenseModel

MAX_TRANSMITTERS = 20_000


@lru_cache(maxsize=2 * MAX_TRANSMITTERS)
def salted_hash(address: int, salt: str) -> int:
    return int.from_bytes(hashlib.blake2b(address.to_bytes(8), digest_size=8, key=salt.encode()).digest())


class Transmitters:
    def __init__(self, model: SenseModel) -> None:
        self._salt = model.settings["salt"]
        self._columns = {key: column for column, key in enumerate(model.arrays["hashes"].tolist())}

    def __len__(self) -> int:
        return len(self._columns)

    def columns(self, addresses: np.ndarray) -> np.ndarray:
        """Each address's column in the model's tables, or STRANGER."""
        distinct, which = np.unique(addresses, return_inverse=True)
        hashes = (salted_hash(address, self._salt) for address in distinct.tolist())
        return np.array([self._columns.get(key, STRANGER) for key in hashes], int)[which]
