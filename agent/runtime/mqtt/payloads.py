"""Reading JSON that others wrote."""

from typing import TypeVar

import msgspec

T = TypeVar("T")

BAD_JSON = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def decoded(payload: bytes | bytearray, schema: type[T]) -> T | None:
    """None if it does not fit the schema."""
    try:
        return msgspec.json.decode(payload, type=schema)
    except BAD_JSON:
        return None
