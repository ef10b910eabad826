"""The agent runs on the monotonic clock, so a step of the wall clock changes only what messages say."""

import time


def unix_from_monotonic(t: float) -> float:
    return t + time.time() - time.monotonic()


def monotonic_from_unix(t: float) -> float:
    return t + time.monotonic() - time.time()
