"""Logs for a long run: with priorities that the journal understands, and without repeating themselves."""

import faulthandler
import logging
import os
import sys
import time
from collections import Counter

MAX_REPEATS, WINDOW_S = 3, 600.0
SYSLOG_PRIORITY = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}
DEBUG_PRIORITY = 7


class Repeats(logging.Filter):
    """A loose cable would otherwise fill the log."""

    def __init__(self) -> None:
        super().__init__()
        self._said: Counter[str] = Counter()
        self._since = time.monotonic()

    def filter(self, record: logging.LogRecord) -> bool:
        if (now := time.monotonic()) - self._since > WINDOW_S:
            self._said, self._since = Counter(), now
        message = record.getMessage()
        self._said[message] += 1
        if self._said[message] == MAX_REPEATS:
            record.msg, record.args = f"{message} (This keeps happening; it is left out for a while.)", None
        return self._said[message] <= MAX_REPEATS


class Priorities(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        priority = SYSLOG_PRIORITY.get(record.levelno, DEBUG_PRIORITY)
        return "\n".join(f"<{priority}>{line}" for line in super().format(record).splitlines())


def log_as_a_service() -> None:
    faulthandler.enable()  # a crash in native code, or the watchdog's SIGABRT, shows where each thread was
    stderr = os.fstat(sys.stderr.fileno())
    for handler in logging.getLogger().handlers:
        handler.addFilter(Repeats())
        if os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}":
            handler.setFormatter(Priorities())
