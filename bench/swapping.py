"""Swapping on the GPU: the cost of a swap-in, and one trace beside PyTorch's three allocators."""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch

import tarn
from bench.gauges import Driver
from bench.synthetic import MIB, WIDTH, layer_widths, rows, write_model
from tarn import configure_pool, pool_stats, trim_pool

BUDGET = 1024 * MIB
SIZES = [10, 16, 25, 45, 60, 90, 100, 130, 170, 230, 300, 350]
WARM_UP = 300
ALLOCATORS = {
    "caching": "",
    "expandable segments": "expandable_segments:True",
    "cudaMallocAsync": "backend:cudaMallocAsync",
}


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def bare_copy_seconds(size: int) -> float:
    source = torch.ones(size, dtype=torch.uint8).pin_memory()
    target = torch.empty_like(source, device="cuda")
    return statistics.median(seconds(lambda: target.copy_(source)) for _ in range(21))


def swap_in(folder: Path, mebibytes: int) -> bool:
    """Two models take turns in room for one. The cost is what a swap adds to a request, so it
    includes evicting the other model and mapping memory."""
    x = rows(1)
    configure_pool("cuda", budget=(mebibytes + 32) * MIB, host_budget=4096 * MIB)
    with ExitStack() as stack:
        pair = []
        for seed in (1, 2):
            write_model(folder / f"{seed}.onnx", mebibytes, seed)
            (folder / "one.yaml").write_text(
                f"{{version: 1, inputs: {{x: {{type: float32, shape: [1, {WIDTH}]}}}},"
                f"models: {{m: {seed}.onnx}}, steps: {{y: {{model: m, from: x}}}},"
                "outputs: {y: y}}"
            )
            pair.append(stack.enter_context(tarn.Pipeline(folder / "one.yaml", "cuda")))
            before = [pair[-1].run(x=x) for _ in range(3)][-1]
        pair[0].run(x=x)
        while pool_stats("cuda")["host_pinned_bytes"] < pool_stats("cuda")["host_bytes"]:
            time.sleep(0.01)
        first = pair[1].accounts()["models"]["m"]
        cold, warm = [], []
        for _ in range(21):
            pair[0].run(x=x)
            cold.append(seconds(lambda: pair[1].run(x=x)))
            warm.append(seconds(lambda: pair[1].run(x=x)))
        last = pair[1].accounts()["models"]["m"]
        identical = pair[1].run(x=x) == before
    kept = (
        last["graphs_built"] == first["graphs_built"] > 0 and last["loads"] == first["loads"] + 21
    )
    cost = statistics.median(cold) - statistics.median(warm)
    bare = bare_copy_seconds(last["weight_bytes"])
    print(
        f"{last['weight_bytes'] / MIB:7.0f} MiB{cost * 1e3:12.2f}{bare * 1e3:14.2f}"
        f"{cost / bare:7.2f}{kept!s:>13}{identical!s:>11}",
        flush=True,
    )
    return bool(cost <= 1.15 * bare and kept and identical)


def trace() -> list[tuple[int, int]]:
    """Pairs of a model and a batch size."""
    chance = random.Random(0)
    return [(chance.randrange(len(SIZES)), chance.choice([1, 8, 32, 128])) for _ in range(2000)]


def report(name: str, *sizes: int, elapsed: float) -> None:
    print(
        f"{name:30}" + "".join(f"{size / MIB:12.0f}" for size in sizes) + f"{elapsed:9.2f}",
        flush=True,
    )


def trace_in_tarn(folder: Path, seconds_to_beat: float) -> bool:
    """Reading the pool's figures asks the driver, so it is left out of the time."""
    driver = Driver()
    configure_pool("cuda", budget=BUDGET, host_budget=4096 * MIB)
    for index, size in enumerate(SIZES):
        write_model(folder / f"{index}.onnx", size, index)
    live = warm_outside = 0
    with driver.watching_peak() as peak, ExitStack() as stack:
        sessions = [
            stack.enter_context(tarn.Session(folder / f"{i}.onnx", "cuda"))
            for i in range(len(SIZES))
        ]
        elapsed = 0.0
        for turn, (model, batch) in enumerate(trace()):
            start = time.perf_counter()
            sessions[model].run({"0": rows(batch)})
            elapsed += time.perf_counter() - start
            stats = pool_stats("cuda")
            live = max(live, stats["weight_bytes"])
            warm_outside = stats["outside_bytes"] if turn == WARM_UP else warm_outside
    trim_pool("cuda")
    held, outside = pool_stats("cuda")["held_bytes"], driver.used_bytes()
    report("Tarn", live, peak[0] - outside, held, elapsed=elapsed)
    print(
        f"  (outside the pool: {(outside - warm_outside) / MIB:+.0f} MiB after {WARM_UP} requests)",
        flush=True,
    )
    verdict = "met" if elapsed <= seconds_to_beat else "MISSED"
    print(f"  (time: {elapsed / seconds_to_beat:.2f} of PyTorch's best; {verdict})", flush=True)
    return peak[0] - outside <= BUDGET and outside - warm_outside <= 64 * MIB and held == 0


def trace_in_pytorch(name: str) -> None:
    """The least recently used models make way, so that live weights stay within the budget."""
    on_host = [
        [torch.full((b, a), 1 / a).pin_memory() for a, b in pairwise(layer_widths(size, i))]
        for i, size in enumerate(SIZES)
    ]
    sizes = [sum(layer.nbytes for layer in model) for model in on_host]
    resident: OrderedDict[int, list[Any]] = OrderedDict()
    driver = Driver()
    torch.ones(8, WIDTH, device="cuda") @ torch.ones(WIDTH, 8, device="cuda")
    live = 0
    with driver.watching_peak() as peak:
        start = time.perf_counter()
        for model, batch in trace():
            while model not in resident and sum(sizes[i] for i in resident) + sizes[model] > BUDGET:
                resident.popitem(last=False)
            if model not in resident:
                resident[model] = [layer.cuda(non_blocking=True) for layer in on_host[model]]
            resident.move_to_end(model)
            live = max(live, sum(sizes[i] for i in resident))
            x = torch.from_numpy(rows(batch)).cuda()
            for index in range(len(resident[model])):
                x = torch.nn.functional.linear(x, resident[model][index])
            np.asarray(x.cpu())
        elapsed = time.perf_counter() - start
    resident.clear()
    kept = driver.used_bytes()
    torch.cuda.empty_cache()
    outside = driver.used_bytes()
    report(f"PyTorch, {name}", live, peak[0] - outside, kept - outside, elapsed=elapsed)


def seconds_in_pytorch(name: str) -> float:
    """An allocator is chosen at import, so each has a process, whose line ends with its time."""
    setting = ALLOCATORS[name]
    line = subprocess.check_output(
        [sys.executable, "-m", "bench.swapping", name],
        env=os.environ | {"PYTORCH_ALLOC_CONF": setting, "PYTORCH_CUDA_ALLOC_CONF": setting},
        text=True,
    )
    print(line, end="", flush=True)
    return float(line.split()[-1])


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        print(f"{len(trace())} requests to {len(SIZES)} models in 1024 MiB, by the driver's count")
        print(
            f"{'MiB':30}{'most live':>12}{'peak held':>12}{'unloaded':>12}{'seconds':>9}",
            flush=True,
        )
        met = [trace_in_tarn(Path(folder), min(map(seconds_in_pytorch, ALLOCATORS)))]
        print(
            f"\n{'weights':>11}{'swap-in ms':>12}{'bare copy ms':>14}"
            f"{'ratio':>7}{'graphs kept':>13}{'identical':>11}"
        )
        met += [swap_in(Path(folder), mebibytes) for mebibytes in (100, 1024)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    if len(sys.argv) > 1:
        trace_in_pytorch(sys.argv[1])
    else:
        sys.exit(main())
