"""wayfix from Python. docs/python.md has the examples, and `agent.api` the code.

That is loaded when a name is first used, since NumPy and Numba take most of a second to import.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agent.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        api = import_module("agent.api")
        if name not in ("__all__", *api.__all__):
            raise AttributeError(f"module 'wayfix' has no attribute {name!r}")
        return getattr(api, name)

    def __dir__() -> list[str]:
        return import_module("agent.api").__all__
