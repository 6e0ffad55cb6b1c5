"""Choose the order in which this machine trains a sweep's runs."""

import heapq
from bisect import bisect_left

LONG_SECONDS = 300  # a sweep that is shorter is simply waited for
_DELAY = 0.02  # by how much early results may put off the end of a long one


def training_order(seconds: list[float], workers: int) -> list[int]:
    """Return the numbers of the runs, which take these times, in the order to start them.

    The longest first ends a sweep soonest, as no worker is left with a long run at the end. A long
    sweep puts as many of its quickest settings before those as hardly delay its end. Runs of equal
    length stay together, so a setting's seeds do.
    """
    quickest_first = sorted(range(len(seconds)), key=seconds.__getitem__)
    longest_first = sorted(range(len(seconds)), key=seconds.__getitem__, reverse=True)

    def order(quick_below: float) -> list[int]:
        quick = [run for run in quickest_first if seconds[run] < quick_below]
        return quick + longest_first[: len(seconds) - len(quick)]

    def end(runs: list[int]) -> float:
        return max(ending_times([seconds[run] for run in runs], workers), default=0)

    soonest = end(longest_first)
    if soonest < LONG_SECONDS:
        return longest_first
    lengths = sorted(set(seconds))
    too_late = bisect_left(lengths, True, key=lambda s: end(order(s)) > soonest * (1 + _DELAY))
    return order(lengths[too_late - 1])


def ending_times(seconds: list[float], workers: int) -> list[float]:
    """Return when each run ends, if each goes in turn to the first worker that is free."""
    free_at = [0.0] * workers
    endings = []
    for length in seconds:
        endings.append(free_at[0] + length)
        heapq.heapreplace(free_at, endings[-1])
    return endings
