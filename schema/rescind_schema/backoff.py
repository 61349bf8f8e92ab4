"""How long to wait between tries."""

from collections.abc import Iterator


def pauses(first: float, longest: float) -> Iterator[float]:
    """Seconds, without end. Each is twice the last, up to `longest`."""
    pause = first
    while True:
        yield pause
        pause = min(2 * pause, longest)
