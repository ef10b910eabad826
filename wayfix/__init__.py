"""wayfix from Python. docs/python.md has the examples, and `agent.api` the code."""

from agent.api import *  # noqa: F403
from agent.api import __all__ as __all__
