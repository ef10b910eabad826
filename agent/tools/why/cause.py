"""What `why` concludes."""

from typing import Literal, NamedTuple

from agent.tools.why.times import Span

Kind = Literal[
    "stopped sensor",
    "unusable readings",
    "magnet",
    "slipping wheels",
    "late clock",
    "carry",
    "unsurveyed place",
    "suspend",
]


class Cause(NamedTuple):
    kind: Kind
    span: Span
    evidence: str  # whole sentences, of which the first names the cause
    cure: str
    is_guess: bool = False  # for want of a better one
