"""Wall-clock time and peak resident memory, of a call or of a command. Memory is measured as Linux gives it."""

import ctypes
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import generated

import pccodec

# A child's peak starts at its parent's size, so a process much smaller than the benchmark starts the command.
# The kernel gives only the largest process's peak, so the sum over workers is sampled too.
_LAUNCHER = """
import psutil, resource, subprocess, sys, threading, time

def watch():
    while not time.sleep(0.1):
        try:
            peaks.append(sum(each.memory_info().rss for each in psutil.Process().children(recursive=True)))
        except psutil.Error:  # one has just ended
            pass

began, peaks, command = time.perf_counter(), [], subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
threading.Thread(target=watch, daemon=True).start()
status = command.wait()
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - began, max([1024 * usage.ru_maxrss, *peaks]))
sys.exit(status)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def warm_up() -> None:
    """Import the codec's modules and load its networks, which a program pays for only once."""
    cloud = generated.cloud("survey", 2000)
    for request in ({"bpp": 0.1, "geometry_only": True}, {"bpp": 2}, {"any_order": True}):
        pccodec.compare(cloud, pccodec.encode(cloud, **request))


def seconds_of(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def _peak_megabytes() -> float:
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def of_call(call: Callable[[], object]) -> Cost:
    """The memory is what the call adds to this process."""
    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse what earlier ones freed, unseen
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from the present size
    before = _peak_megabytes()
    return Cost(seconds_of(call), _peak_megabytes() - before)


def of_command(*arguments: object) -> Cost:
    """One run of `pccodec`, start-up included."""
    command = [sys.executable, "-m", "pccodec", *map(str, arguments)]
    done = subprocess.run([sys.executable, "-c", _LAUNCHER, *command], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(command[2:])} failed:\n{done.stderr}")
    seconds, peak = done.stdout.split()
    return Cost(float(seconds), int(peak) / 1e6)


def times(seconds: Iterable[float]) -> str:
    return " / ".join(
        f"{each:.{4 if each < 0.001 else 3 if each < 0.1 else 2 if each < 10 else 1}f}" for each in seconds
    )


def cells(costs: list[Cost]) -> list[str]:
    """A table's cell for the times, and one for the memory."""
    return [times(cost.seconds for cost in costs), " / ".join(f"{cost.megabytes:,.0f}" for cost in costs)]
