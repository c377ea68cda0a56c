"""Being terminated, or losing the terminal, leaves no half-written file."""

import os
import signal
import sys
from collections.abc import Callable

from pccodec.io.atomic import remove_drafts


def end_tidily_on_signals(end: Callable[[int], None] = sys.exit) -> None:
    def handle(number: int, _: object) -> None:
        remove_drafts()  # first, since unwinding waits for tiles, and a second signal would cut it short
        end(128 + number)

    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(number := getattr(signal, name)) != signal.SIG_IGN:  # by nohup
            signal.signal(number, handle)


def end_at_once(status: int) -> None:
    """For a pool's worker, which would catch `SystemExit` and take its next task."""
    remove_drafts()
    os._exit(status)
