"""Timing, memory and reporting that the benchmarks share."""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

misses = []


def best_time(function, repeats=3, min_seconds=0.05, rest=True):
    """Return the least time of a call, with more repeats for quick ones."""
    time.sleep(0.12 * rest)  # The other side's BLAS threads spin for a while after their last call.
    times = []
    while len(times) < repeats or sum(times) < min_seconds:
        times.append(timed(function)[0])
    return min(times)


def speedup(ours, peer, rounds=3, **options):
    """Return the peer's best time over ours. They take turns, so that both meet the same load."""
    times = [[best_time(side, 1, **options) for side in (ours, peer)] for _ in range(rounds)]
    own, other = np.min(times, axis=0)
    return other / own


def timed(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def rmse(predicted, y):
    return float(np.sqrt(np.mean((predicted - y) ** 2)))


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def report(what, value, at_least=-np.inf, at_most=np.inf):
    """Print a figure beside its target, and remember a miss."""
    bounds = [(">=", at_least), ("<=", at_most)]
    target = ", ".join(f"{sign} {bound:g}" for sign, bound in bounds if np.isfinite(bound))
    is_met = at_least <= value <= at_most
    misses.extend([] if is_met else [what])
    print(f"{what:68s} {value:10.4g}  {target}{'' if is_met else '  MISSED'}", flush=True)


def peak_megabytes(setup, work):
    """Return how far some code raises the peak resident memory of a fresh process."""
    script = f"""
import resource, psutil
{setup}
before = psutil.Process().memory_info().rss / 1e6
{work}
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6 - before)"""
    # Linux passes a parent's peak on to its child, so start the child from a small shell.
    command = ["sh", "-c", '"$0" -c "$1"; exit', sys.executable, script]
    return float(subprocess.run(command, check=True, capture_output=True).stdout.split()[-1])


def main(description, *parts):
    """Run the parts named on the command line, or all. Those with an argument get the data."""
    parser = argparse.ArgumentParser(description=description)
    names = {part.__name__: part for part in parts}
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(names)}; default: all")
    parser.add_argument("--data", type=Path, help="the folder that holds tabular/ and curves/")
    arguments = parser.parse_args()
    for name in arguments.parts or names:
        part, data = names[name], arguments.data
        if not part.__code__.co_argcount:
            part()
        elif data and data.is_dir():
            part(data)
        else:
            print(f"{name}: skipped, as it needs the data folder (--data)")
    sys.exit(f"Missed: {'; '.join(misses)}" if misses else 0)
