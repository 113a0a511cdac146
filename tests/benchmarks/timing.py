"""Timing one call on many inputs, or one process."""

import subprocess
import sys
import time
from dataclasses import dataclass

import numpy as np

WARM_UP = 7

# A small process stands between, as a child's peak starts at its parent's.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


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


def timed_python(*arguments):
    """Seconds, peak gigabytes and output of a new process."""
    started = time.perf_counter()
    line = [sys.executable, "-c", PEAK, sys.executable, *arguments]
    *output, peak = subprocess.run(line, stdout=subprocess.PIPE, check=True, text=True).stdout.splitlines()
    return time.perf_counter() - started, int(peak) * 1024 / 1e9, output


def timed_command(dsn, name, *arguments):
    """Seconds and peak gigabytes of a `pycbf` command on the recommender `bench`."""
    return timed_python("-m", "pycbf.cli", name, "bench", *arguments, "--quiet", "--dsn", dsn)[:2]
