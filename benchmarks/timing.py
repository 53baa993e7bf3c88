"""Timing contenders in turn, after checking that their answers agree."""

import ctypes
import gc
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

OURS, FASTEST = "torch_iou", "fastest peer"


class Contender(NamedTuple):
    run: Callable
    answer: Callable | None = None  # a fresh run's result, if that is not what `run` returns


@dataclass
class Contest:
    ours: Contender
    peers: dict[str, Contender] = field(default_factory=dict)
    floors: dict[str, Callable] = field(default_factory=dict)  # work to compare with, which gives no answer
    goals: dict[str, float] = field(default_factory=dict)  # the least that another's time, over ours, should be
    most_seconds: float | None = None  # beyond the first floor, if there is one
    tolerance: float = 0.0
    threads: int | None = None
    in_process: bool = True


def measure(contest, device, budget):
    """Take samples for about `budget` seconds."""
    threads = torch.get_num_threads()
    torch.set_num_threads(contest.threads or threads)
    try:
        answers = {name: _answer(each) for name, each in ({OURS: contest.ours} | contest.peers).items()}
        for name in contest.peers:
            np.testing.assert_allclose(answers[name], answers[OURS], rtol=0, atol=contest.tolerance, err_msg=name)
        del answers
        runs = {OURS: contest.ours.run} | {name: each.run for name, each in contest.peers.items()} | contest.floors
        times = _sample(runs, device, budget)
        peaks = {name: _peak_bytes(run, device) for name, run in runs.items() if contest.in_process}
    finally:
        torch.set_num_threads(threads)
    return {
        "times": {name: np.percentile(samples, [25, 50, 75]).tolist() for name, samples in times.items()},
        "samples": {name: len(samples) for name, samples in times.items()},
        "peak_bytes": peaks,
        "peers": list(contest.peers),
        "goals": contest.goals,
        "most_seconds": contest.most_seconds,
    }


def _answer(contender):
    result = (contender.answer or contender.run)()
    return np.array(result.cpu() if isinstance(result, torch.Tensor) else result)


def _seconds(run, calls, device):
    if device == "cuda":
        start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda.synchronize()
        start.record()
    begun = time.perf_counter()
    for _ in range(calls):
        run()
    if device != "cuda":
        return (time.perf_counter() - begun) / calls
    stop.record()
    stop.synchronize()
    return start.elapsed_time(stop) / 1000 / calls


def _sample(runs, device, budget):
    """Rounds in which each contender has a turn, so that a busy spell slows all alike. Slow ones sit some out."""
    gc.collect()
    gc.freeze()  # the inputs are not any contender's garbage
    costs = {name: _seconds(run, 1, device) for name, run in runs.items()}
    costs = {name: _seconds(runs[name], 3, device) if cost < 0.02 else cost for name, cost in costs.items()}
    times = {name: [] for name in runs}
    for turn in range(25):
        for name, run in runs.items():
            wanted = min(25, max(5 if costs[name] < 3 else 3, budget / len(runs) / max(costs[name], 0.02)))
            if len(times[name]) < wanted * (turn + 1) / 25:
                time.sleep(0.01)  # until the last contender's threads stop spinning
                times[name].append(_seconds(run, max(1, int(0.02 / costs[name])), device))
    gc.unfreeze()
    return times


def _peak_bytes(run, device):
    """The most memory that one call adds: resident memory on the CPU (Linux only), allocated memory on CUDA."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        run()
        return torch.cuda.max_memory_allocated() - before

    def resident(key):
        return 1024 * int(re.search(rf"{key}:\s+(\d+)", Path("/proc/self/status").read_text())[1])

    try:
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    except (OSError, AttributeError, TypeError):
        return None
    before = resident("VmRSS")
    run()
    return max(0, resident("VmHWM") - before)


def ratio(row, name):
    """How many times as long `name` takes as torch_iou."""
    medians = {key: quartiles[1] for key, quartiles in row["times"].items()}
    return (min(medians[peer] for peer in row["peers"]) if name == FASTEST else medians[name]) / medians[OURS]


def verdicts(row):
    """Each goal in words, and whether it was met."""
    found = [
        (f"{name}: {ratio(row, name):.3g}x, goal {goal:.3g}x", ratio(row, name) >= goal)
        for name, goal in row["goals"].items()
    ]
    if row["most_seconds"]:
        ours, *floor = (quartiles[1] for quartiles in row["times"].values())
        added = ours - sum(floor[:1])
        found.append(
            (f"{added:.2f} s{' more' if floor else ''}, goal {row['most_seconds']:g} s", added <= row["most_seconds"])
        )
    return found
