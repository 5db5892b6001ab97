"""Times networks with no peer, and says which kernels take the time: alone.py FOLDER NAME...

This is for tuning, since compiling the peers takes far longer than timing does.
"""

import os
import sys
from pathlib import Path

import torch

import tarn
from bench.speed.breakdown import print_kernels
from bench.speed.catalog import ALL_NETWORKS
from bench.speed.cupti import WorkTracer
from bench.speed.timing import median_ms, session_call

TRACED_RUNS = 5


def main(folder: str, *names: str) -> None:
    calls = {}
    for name in names:
        network = ALL_NETWORKS[name]
        session = tarn.Session(network.path(Path(folder)), "cuda", network.precision)
        inputs = {port: torch.from_numpy(x).cuda() for port, x in network.feeds().items()}
        calls[name] = session_call(session, inputs)
        print(f"{name:24}{median_ms(calls[name], 'cuda'):8.3f} ms", flush=True)
    tracer = WorkTracer()  # It slows every launch from here on.
    for name, call in calls.items():
        for _ in range(TRACED_RUNS):
            call()
        print_kernels(f"device time for {name}", tracer.take(), TRACED_RUNS)


if __name__ == "__main__":
    main(*sys.argv[1:])
    sys.stdout.flush()
    os._exit(0)  # CUPTI's exit handlers may call back into Python.
