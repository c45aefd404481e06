"""What Linux records about the processes of a local session."""

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

Answer = TypeVar("Answer")


def with_worker_peak(work: Callable[[], Answer]) -> tuple[Answer, float]:
    """The work's answer, and the highest resident memory of any Python worker so far, in MiB."""
    peak, done = 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.5):
            peak = max([peak, *map(_peak_of_worker, Path("/proc").glob("[0-9]*"))])

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        answer = work()
    finally:
        done.set()
        watcher.join()
    return answer, peak / 1024


def busy_seconds() -> float:
    """The CPU time of the whole machine since it started, in user and system code."""
    ticks = Path("/proc/stat").read_text().split()[1:4]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def _peak_of_worker(process: Path) -> int:
    try:
        if b"pyspark.daemon" in (process / "cmdline").read_bytes():
            return int((process / "status").read_text().split("VmHWM:")[1].split()[0])
    except (OSError, IndexError):
        pass  # The process has just ended.
    return 0
