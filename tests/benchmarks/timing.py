"""Timing and reporting for the benchmarks."""

import statistics
import time


def best_time(job, repeats=3):
    """Return the shortest wall-clock time of a job, and its result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def median_time(job, repeats):
    """Return the median time of a job after a first call, and its result."""
    job()
    times, results = zip(*(best_time(job, 1) for _ in range(repeats)), strict=True)
    return statistics.median(times), results[-1]


def report(title, rows):
    """Print (name, seconds, quality) rows, each time as a multiple of the first."""
    print(f"\n{title}")
    for name, seconds, quality in rows:
        ratio = seconds / rows[0][1]
        print(f"  {name:<40}{seconds:>10.4g} s{ratio:>9.2f}x   {quality}", flush=True)
