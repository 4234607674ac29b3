"""How every benchmark takes a time and prints it, as a row of a Markdown table."""

import timeit

import numpy as np

HEADER = "| Work | Posterity | Peer | Its time | Ratio |\n|---|---|---|---|---|"


def seconds(work, rounds=5):
    """The median time of a call, over some rounds that follow a warm-up."""
    timer = timeit.Timer(work)
    work()
    first = timer.timeit(1)
    if (calls := round(0.1 / first)) <= 1:
        return np.median([first, *timer.repeat(rounds - 1, 1)])
    return np.median(timer.repeat(rounds, calls)) / calls


def duration(time):
    unit, scale = ("s", 1) if time >= 1 else ("ms", 1e3) if time >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{time * scale:.3g}'):,g} {unit}"


def report(work, ours, peer, theirs):
    print(
        f"| {work} | {duration(ours)} | {peer} | {duration(theirs)} | {float(f'{theirs / ours:.3g}'):,g}× |", flush=True
    )
