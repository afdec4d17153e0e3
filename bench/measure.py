"""Timing and memory measurement."""

import math
import subprocess
import sys
import time
import tracemalloc

from bench.table import Race

_BATCH_SECONDS = 0.01
_SECONDS_EACH = 0.25
_ROUNDS = 15


def _timed(run, repeats=1):
    started = time.perf_counter()
    for _ in range(repeats):
        result = run()
    return (time.perf_counter() - started) / repeats, result


def run_race(race: Race) -> list[dict]:
    """Check that the results agree, then take each side's least time over interleaved rounds."""
    first_call, ours = _timed(race.ours)
    best = [_timed(race.ours)[0]]
    for peer in race.peers:
        seconds, theirs = _timed(peer.run)
        best.append(seconds)
        if peer.compare:
            race.agree(ours, theirs)
    ours = theirs = None
    runs = [race.ours, *(peer.run for peer in race.peers)]
    for round_ in range(_ROUNDS):
        for side, run in enumerate(runs):
            # Slow sides get fewer rounds, and those that take seconds only the run above.
            if best[side] * round_ < _SECONDS_EACH and best[side] < 2:
                best[side] = min(best[side], _timed(run, math.ceil(_BATCH_SECONDS / best[side]))[0])
    tracemalloc.start()
    race.ours()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    shared = {"seconds": best[0], "first_call": first_call, "peak_bytes": peak}
    return [
        shared
        | {
            "peer": peer.name,
            "peer_seconds": seconds,
            "ratio": seconds / best[0],
            "must": peer.must,
            "aim": peer.aim,
        }
        | {"floor": not peer.compare, "met": peer.must is None or seconds / best[0] >= peer.must}
        for peer, seconds in zip(race.peers, best[1:], strict=True)
    ]


_CHILD = """
import pathlib, re, time
def resident(field):
    return 1024 * int(re.search(field + r":\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
exec({warm_up!r})
pathlib.Path("/proc/self/clear_refs").write_text("5")
idle_, started_ = resident("VmRSS"), time.perf_counter()
exec({job!r})
print(time.perf_counter() - started_, resident("VmHWM") - idle_)
"""


def in_new_process(warm_up: str, job: str) -> tuple[float, int]:
    """The seconds that ``job`` takes, and its peak resident bytes above the warmed-up process (Linux)."""
    script = _CHILD.format(warm_up=warm_up, job=job)
    printed = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True, check=True)
    seconds, peak = printed.stdout.split()[-2:]
    return float(seconds), int(peak)
