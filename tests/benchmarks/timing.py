"""Timing one call on many inputs."""

import time
from dataclasses import dataclass

import numpy as np

WARM_UP = 7


@dataclass(frozen=True)
class Timing:
    seconds: np.ndarray
    results: list

    @property
    def median(self):
        """In milliseconds, as is `p99`."""
        return float(np.median(self.seconds)) * 1000

    @property
    def p99(self):
        return float(np.percentile(self.seconds, 99)) * 1000


def timed(call, inputs):
    """Run each input once. The first few only warm up, and take the plans past their sixth use."""
    seconds, results = [], []
    for value in inputs:
        started = time.perf_counter()
        results.append(call(value))
        seconds.append(time.perf_counter() - started)
    return Timing(np.array(seconds[WARM_UP:]), results)
