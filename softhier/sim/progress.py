"""Shows that a long run is alive."""

import sys
import time

_SECONDS_BETWEEN_LINES = 10
_last_line_at = -float("inf")


def show_progress(cycle: int) -> None:
    """On a terminal, one line that the next output overwrites; in a log, a line now and then."""
    global _last_line_at
    text = f"simulating: cycle {cycle:,}"
    if sys.stderr.isatty():
        print(f"{text}\x1b[K", end="\r", file=sys.stderr, flush=True)
    elif time.monotonic() - _last_line_at >= _SECONDS_BETWEEN_LINES:
        print(text, file=sys.stderr, flush=True)
        _last_line_at = time.monotonic()
