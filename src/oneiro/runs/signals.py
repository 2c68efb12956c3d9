"""Turn Ctrl-C and SIGTERM into a request that is answered at the next safe moment."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def stop_requests(given: threading.Event | None = None) -> Iterator[threading.Event]:
    """Yield an event that the first signal sets, unless one is given. A second Ctrl-C interrupts at once."""
    if given:
        yield given
        return
    requested = threading.Event()

    def handle(number: int, _frame: object) -> None:
        if requested.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        if number == signal.SIGINT:
            with contextlib.suppress(OSError):  # Unlike print, this may interrupt another write.
                os.write(2, b"\nstopping at the next safe moment; press Ctrl-C again to stop without saving\n")
        requested.set()

    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield requested
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
