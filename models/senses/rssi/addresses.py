"""Access points as a bundle knows them: by salted hashes, never by their addresses."""

import hashlib
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from models.senses.sense import SenseModel

UNKNOWN = -1
UNHEARD_DBM = -95.0  # stands for an access point that is out of range


@lru_cache(maxsize=4096)
def salted_hash(address: int, salt: str) -> int:
    return int.from_bytes(hashlib.blake2b(address.to_bytes(8), digest_size=8, key=salt.encode()).digest())


class AccessPoints:
    def __init__(self, model: SenseModel) -> None:
        self._salt = model.settings["salt"]
        self._columns = {key: column for column, key in enumerate(model.arrays["hashes"].tolist())}

    def __len__(self) -> int:
        return len(self._columns)

    def columns(self, addresses: Iterable[int]) -> np.ndarray:
        """Each address's column in the model's tables, or UNKNOWN."""
        return np.array([self._columns.get(salted_hash(a, self._salt), UNKNOWN) for a in addresses], int)
