"""An engine's whole state as bytes, from which it goes on to the very same fixes.

It is a pickle, so that it follows whatever the estimator keeps. What the bundle fixes is only named, and is
taken from a new engine. Loading makes nothing but plain data and objects of the estimator's own classes.
"""

import io
import pickle
from collections import deque
from collections.abc import Iterable
from types import FunctionType
from typing import Any

import msgspec
import numpy as np
import zstandard

from agent.estimator.engine import Engine

# By name, since a sense's module is imported only when a bundle holds it.
FIXED_CLASSES = {
    *("Network", "Backbone", "Describer", "Views", "Cells", "Regression"),
    *("FieldMap", "RadioMap", "Transmitters", "_lru_cache_wrapper"),
}
STATE_MODULES = (
    "agent.estimator.",
    "firmware_bridge.readings",
    *(f"models.{name}" for name in ("conditioning", "kernels.", "motion", "senses.", "site.")),
)
PLAIN = {
    *(("builtins", name) for name in ("list", "slice", "complex")),
    *(("collections", name) for name in ("Counter", "defaultdict", "deque")),
    *((__name__, name) for name in ("_array", "_generator", "_struct")),
}
MAX_BYTES = 1 << 30  # unpacked


class Checkpoints:
    """Of one engine."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._fixed = _fixed_parts(engine)
        self._names = {id(part): name for name, part in self._fixed.items()}

    def take(self, most_bytes: int) -> bytes | None:
        """None if it would be larger, as in the search of a large site."""
        sink = _Sink(most_bytes)
        try:
            packer = zstandard.ZstdCompressor(level=1).stream_writer(sink, closefd=False)
            _Saver(packer, self._names).dump(self.engine)
            packer.close()
        except _TooLarge:
            return None
        return sink.getvalue()


def restore(checkpoint: bytes, new: Engine) -> Engine:
    """`new` has the same bundle. Raises pickle.UnpicklingError if the checkpoint cannot be used."""
    try:
        state = io.BytesIO(zstandard.decompress(checkpoint, MAX_BYTES))
        engine = _Loader(state, _fixed_parts(new)).load()
    except Exception as error:  # pickle documents no limit to what bad input raises
        raise pickle.UnpicklingError(f"{type(error).__name__}: {error}") from None
    if not isinstance(engine, Engine):
        raise pickle.UnpicklingError("it holds no engine")
    return engine


def _fixed_parts(engine: Engine) -> dict[str, Any]:
    """The bundle, and what its senses build from it and never change, by the shortest way to each."""
    bundle = engine.bundle
    parts: dict[str, Any] = {"bundle": bundle, "card": bundle.card, "site": bundle.site}
    for number, model in enumerate(bundle.senses):
        parts[f"model{number}"] = model
        parts |= {f"model{number}.{name}": array for name, array in model.arrays.items()}
    seen = {id(part) for part in parts.values()}
    waiting: deque[tuple[str, Any]] = deque((f"sense{pool.number}", pool.sense) for pool in engine.pools)
    while waiting:
        name, part = waiting.popleft()
        if id(part) in seen:
            continue
        seen.add(id(part))
        if type(part).__name__ in FIXED_CLASSES or isinstance(part, FunctionType):
            parts[name] = part
        else:
            waiting += [(f"{name}.{key}", inner) for key, inner in _members(part)]
    return parts


def _members(part: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(part, list | tuple):
        return enumerate(part)
    return part.items() if isinstance(part, dict) else getattr(part, "__dict__", {}).items()


class _TooLarge(Exception):
    pass


class _Sink(io.BytesIO):
    def __init__(self, most_bytes: int) -> None:
        super().__init__()
        self._most_bytes = most_bytes

    def write(self, data: Any) -> int:
        if self.tell() + len(data) > self._most_bytes:
            raise _TooLarge
        return super().write(data)


class _Saver(pickle.Pickler):
    def __init__(self, file: Any, names: dict[int, str]) -> None:
        super().__init__(file, protocol=5)
        self._names = names

    def persistent_id(self, part: Any) -> str | None:
        return self._names.get(id(part))

    def reducer_override(self, part: Any) -> Any:
        """Other libraries' own pickles can hold anything, so their objects get narrower ones."""
        if isinstance(part, np.ndarray | np.generic):
            data = pickle.PickleBuffer(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
            return _array, (data, part.dtype.str, part.shape if isinstance(part, np.ndarray) else None)
        if isinstance(part, np.random.Generator):
            return _generator, (part.bit_generator.state,)
        if isinstance(part, msgspec.Struct):
            return _struct, (type(part), msgspec.structs.asdict(part))
        return NotImplemented


class _Loader(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, fixed: dict[str, Any]) -> None:
        super().__init__(file)
        self._fixed = fixed

    def persistent_load(self, name: str) -> Any:
        return self._fixed[name]

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in PLAIN:
            return super().find_class(module, name)
        if module.startswith(STATE_MODULES) and name.isidentifier():
            found = super().find_class(module, name)
            if isinstance(found, type) and found.__module__ == module:  # and not merely imported there
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is no part of an engine")


def _array(data: bytes, dtype: str, shape: tuple[int, ...] | None) -> Any:
    values = np.frombuffer(data, dtype).copy()
    return values[0] if shape is None else values.reshape(shape)


def _struct(kind: type[msgspec.Struct], fields: dict[str, Any]) -> msgspec.Struct:
    return kind(**fields)


def _generator(state: dict[str, Any]) -> np.random.Generator:
    generator = np.random.default_rng()
    generator.bit_generator.state = state
    return generator
