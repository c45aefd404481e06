"""Say what a long run is doing. A short one prints nothing."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

QUIET_SECONDS = 15.0


@contextmanager
def progress_lines(*, shown: bool) -> Iterator[Callable[[str], None]]:
    """Print the current step at growing intervals, from `QUIET_SECONDS` up to a minute.

    It yields a function to call with the name of each new step.
    """
    started = time.monotonic()
    done = threading.Event()
    steps = ["Reading the inputs"]

    def report() -> None:
        wait = QUIET_SECONDS
        while not done.wait(wait):
            print(f"recspark [{time.monotonic() - started:4.0f}s] {steps[-1]}", file=sys.stderr)
            wait = min(1.5 * wait, 60)

    if shown:
        threading.Thread(target=report, daemon=True).start()
    try:
        yield steps.append
    finally:
        done.set()
