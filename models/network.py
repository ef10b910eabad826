"""Running a TFLite network."""

import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING

import numba
import numpy as np

if TYPE_CHECKING:
    from ai_edge_litert.interpreter import Interpreter

LOWEST, HIGHEST = np.float32(-128), np.float32(127)

_first_use = threading.Lock()  # taken once, and never given back


def _allocate(interpreter: "Interpreter") -> None:
    """At its first use, the runtime announces XNNPACK on stderr, and it has no setting for that."""
    if not _first_use.acquire(blocking=False):
        return interpreter.allocate_tensors()
    with os.fdopen(os.dup(2), "wb") as stderr, Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            return interpreter.allocate_tensors()
        finally:
            os.dup2(stderr.fileno(), 2)


class Network:
    """A network with one output and a batch of one. Its inputs are taken in the order of their names."""

    def __init__(self, flatbuffer: bytes) -> None:
        from ai_edge_litert.interpreter import Interpreter  # 6 MB, which a bundle without networks is spared

        self._interpreter = Interpreter(model_content=flatbuffer, num_threads=1)
        _allocate(self._interpreter)
        self.inputs = sorted(self._interpreter.get_input_details(), key=lambda tensor: tensor["name"])
        (self.output,) = self._interpreter.get_output_details()

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        """Real values in and out, without the batch axis."""
        scale, zero = self.output["quantization"]
        return (self.run(*self.quantise(*inputs)).astype(np.float32) - zero) * (scale or 1)

    def quantise(self, *inputs: np.ndarray) -> list[np.ndarray]:
        tensors = []
        for values, tensor in zip(inputs, self.inputs, strict=True):
            scale, zero = tensor["quantization"]
            values = np.ascontiguousarray(values, np.float32)
            tensors.append(
                _to_int8(values.ravel(), 1 / scale, zero).reshape(values.shape) if scale else values
            )
        return tensors

    def run(self, *tensors: np.ndarray) -> np.ndarray:
        """The network's own number types in and out, without the batch axis."""
        for values, tensor in zip(tensors, self.inputs, strict=True):
            self._interpreter.set_tensor(tensor["index"], values[None])
        self._interpreter.invoke()
        return self._interpreter.get_tensor(self.output["index"])[0]


@numba.njit(cache=True)
def _to_int8(values: np.ndarray, gain: float, zero: int) -> np.ndarray:
    steps = np.empty(len(values), np.int8)
    for i in range(len(values)):
        steps[i] = min(max(np.rint(values[i] * np.float32(gain)) + np.float32(zero), LOWEST), HIGHEST)
    return steps
