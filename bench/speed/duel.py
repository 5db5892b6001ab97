"""One network in Tarn and in PyTorch, as a child: duel.py NAME DEVICE FOLDER.

It compiles, says so, and waits for its turn before it runs or times anything.
"""

import statistics
import sys
import time
from collections.abc import Callable
from ctypes import byref, c_void_p
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

import tarn
from bench.arrays import relative_error
from bench.speed import peer
from bench.speed.catalog import network_for
from bench.speed.children import Parent
from bench.speed.floor import work_of
from tarn import _structs
from tarn._library import library
from tarn._request import Request


def median_ms(run: Callable[[], object], device: str) -> float:
    untimed, timed = (1, 1) if device == "cpu" else (100, 200)
    times = []
    for _ in range(untimed + timed):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times[untimed:]) * 1e3


def time_session(session: tarn.Session, name: str, x: Any) -> float:
    """As a C program would call it. `x` must be complete, and the output stays on the device."""
    request = Request(session.device, on_device=True, stream=None)
    request.add(name, x)
    struct, result, error = request.struct(), c_void_p(), _structs.Error()
    struct.stream = None
    arguments = session._pointer, byref(struct), byref(result), byref(error)
    run, release = library.pipeline_session_run, library.pipeline_result_release

    def call() -> None:
        if run(*arguments):
            raise RuntimeError(error.message.decode(errors="replace"))
        release(result)

    return median_ms(call, session.device)


def main(parent: Parent, name: str, device: str, folder: str) -> None:
    torch.set_grad_enabled(False)
    network = network_for(name, device)
    port, pixels = network.feed()
    traced = peer.trace(peer.eager_network(network, Path(folder)), torch.from_numpy(pixels))
    work = work_of(traced)
    x = torch.from_numpy(pixels).to(device)
    run_peer = peer.prepare(traced, x, parent.wait_for_turn)
    peer_ms = median_ms(run_peer, device)
    expected = run_peer().float().cpu().numpy()
    with tarn.Session(network.path(Path(folder)), device, "fp16") as session:
        ours_ms = time_session(session, port, x)
        (got,) = session.run({port: pixels}).values()
    if got.shape != expected.shape:
        sys.exit(f"the output is {got.shape}, and the peer's is {expected.shape}")
    difference = relative_error(got, expected)
    parent.finish(
        {"ours_ms": ours_ms, "peer_ms": peer_ms, "difference": difference, "work": asdict(work)}
    )


if __name__ == "__main__":
    main(Parent(), *sys.argv[1:])
