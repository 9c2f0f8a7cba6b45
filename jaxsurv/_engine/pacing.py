"""How many steps one compiled call should take. Results do not depend on it."""

import math

_LONGEST_CALL = 0.2  # seconds, so that progress and Ctrl-C stay prompt


class Pace:
    """The seconds that one step of one tile takes, as measured so far."""

    def __init__(self) -> None:
        self._seconds = math.inf

    def call_length(self, tiles: int) -> int:
        return max(1, int(_LONGEST_CALL / (self._seconds * tiles)))

    def note(self, seconds: float, tile_steps: int) -> None:
        # A short call that seems slow is mostly overhead.
        if seconds / tile_steps < self._seconds or seconds > _LONGEST_CALL:
            self._seconds = seconds / tile_steps
