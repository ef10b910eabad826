"""Signals as events."""

import signal
import threading

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def stop_on_signals() -> threading.Event:
    stop = threading.Event()
    set_on(STOP_SIGNALS, stop)
    return stop


def set_on(numbers: tuple[int, ...], *events: threading.Event) -> None:
    def set_all() -> None:
        for event in events:
            event.set()

    for number in numbers:
        # From a thread, because the handler may interrupt the main thread while it holds an event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=set_all).start())


class Signals:
    """What a daemon heeds. Make it before any slow import, so that an early signal is not fatal."""

    def __init__(self) -> None:
        self.stop, self.reload = threading.Event(), threading.Event()
        self.interrupt = threading.Event()  # ends the agent that is running, for good or for another
        set_on(STOP_SIGNALS, self.stop, self.interrupt)
        set_on((signal.SIGHUP,), self.reload)
