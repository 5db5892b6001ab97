"""The networks' rows. Many are compiled at once, and then timed one at a time."""

import math
import os
import statistics
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

from bench.speed.catalog import ALL_NETWORKS, WIDER, Network, network_for
from bench.speed.children import Failure, python_child
from bench.speed.floor import Work
from bench.speed.report import Report, Target
from bench.speed.setting import Setting

PREPARING_SECONDS = 240
TIMING_SECONDS = 60
CORES = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Outcome:
    network: Network
    ours_ms: float
    peer_ms: float
    difference: float
    work: Work


def target_of(network: Network) -> Target:
    batch, *rest = network.size
    shape = "x".join(map(str, [batch, 3, *rest] if len(rest) == 2 else network.size))
    title = f"{network.title} {shape}{'' if network.precision == 'fp16' else ' in tf32'}"
    return Target(title, " ms", network.least_speedup, at_least=True, of_ratio=True)


def add_row(report: Report, outcome: Outcome) -> None:
    network, target = outcome.network, target_of(outcome.network)
    is_right = outcome.difference <= network.tolerance
    report.row(target, outcome.ours_ms, outcome.peer_ms, outcome.work.floor_ms(), is_right)
    if not is_right:
        report.errors.append(
            f"{target.title}: the outputs differ by {outcome.difference:.1e}, "
            f"and may by {network.tolerance}"
        )
    if network.usual_peer_ms and outcome.peer_ms > 1.1 * network.usual_peer_ms:
        report.notes.append(
            f"Warning: {target.title}: PyTorch is over 10% slower than its usual "
            f"{network.usual_peer_ms} ms on an H100, so the ratio may flatter Tarn."
        )


def export_models(setting: Setting, networks: Iterable[Network]) -> dict[str, Failure]:
    """Returns the failures, by model."""

    def export(model: str) -> Failure | None:
        (folder := setting.folder / model).mkdir()
        with python_child("bench.zoo.export", model, folder, OMP_NUM_THREADS=threads) as child:
            try:
                child.output(setting.seconds(PREPARING_SECONDS))
            except Failure as failure:
                return failure
        return None

    models = {network.model for network in networks if network.in_zoo}
    threads = threads_for_each(len(models))
    with ThreadPoolExecutor(CORES) as pool:
        failures = dict(zip(models, pool.map(export, models), strict=True))
    return {model: failure for model, failure in failures.items() if failure}


def threads_for_each(children: int) -> str:
    return str(max(1, min(4, CORES // max(1, children))))


def measure_wave(setting: Setting, report: Report, names: list[str]) -> dict[str, Outcome]:
    shares = {"OMP_NUM_THREADS": threads_for_each(len(names)), "TORCHINDUCTOR_COMPILE_THREADS": "4"}
    failures: dict[str, Failure] = {}
    outcomes = {}
    with ExitStack() as stack:
        deadline = time.monotonic() + setting.seconds(PREPARING_SECONDS)
        arguments = setting.device, setting.folder
        duels = {
            name: stack.enter_context(python_child("bench.speed.duel", name, *arguments, **shares))
            for name in names
        }
        for name, duel in duels.items():
            try:
                duel.answer(deadline - time.monotonic())
            except Failure as failure:
                failures[name] = failure
        for name, duel in duels.items():
            network = network_for(name, setting.device)
            with report.attempt(name, target_of(network)):
                if name in failures:
                    raise failures[name]
                duel.tell("go")
                figures = duel.answer(setting.seconds(TIMING_SECONDS))
                outcomes[name] = Outcome(network, work=Work(**figures.pop("work")), **figures)
                add_row(report, outcomes[name])
            duel.stop()
    return outcomes


def add_summary(report: Report, outcomes: dict[str, Outcome]) -> None:
    """Of the wider benchmark, which means something only if all of it has run."""
    if not WIDER.keys() <= outcomes.keys():
        return
    times = zip(*((outcomes[name].ours_ms, outcomes[name].peer_ms) for name in WIDER), strict=True)
    ours, peer = map(statistics.geometric_mean, times)
    report.row(Target("Geometric mean", " ms", 1.5, at_least=True, of_ratio=True), ours, peer)


def measure(setting: Setting, report: Report, names: list[str]) -> dict[str, Outcome]:
    failures = export_models(setting, (ALL_NETWORKS[name] for name in names))
    report.errors += [f"exporting {model}: {failure}" for model, failure in failures.items()]
    outcomes: dict[str, Outcome] = {}
    waves = math.ceil(len(names) / (1.5 * CORES))
    size = math.ceil(len(names) / waves)
    for first in range(0, len(names), size):
        outcomes |= measure_wave(setting, report, names[first : first + size])
    add_summary(report, outcomes)
    differences = ", ".join(f"{name} {each.difference:.0e}" for name, each in outcomes.items())
    report.notes.append(
        f"Relative differences from PyTorch's outputs: {differences or 'none made'}."
    )
    return outcomes
