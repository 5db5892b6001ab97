"""The networks' rows. All are exported and compiled at once, and then timed one at a time."""

import os
import time
from contextlib import ExitStack
from dataclasses import dataclass

from bench.speed.catalog import Network, network_for
from bench.speed.children import Failure, python_child
from bench.speed.floor import Work
from bench.speed.report import Report, Target
from bench.speed.setting import Setting

PREPARING_SECONDS = 90
TIMING_SECONDS = 45


@dataclass(frozen=True)
class Outcome:
    network: Network
    ours_ms: float
    peer_ms: float
    difference: float
    work: Work


def target_of(network: Network) -> Target:
    title = "{} {}x3x{}x{}".format(network.title, *network.size)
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


def measure(setting: Setting, report: Report, names: list[str]) -> dict[str, Outcome]:
    networks = {name: network_for(name, setting.device) for name in names}
    threads = str(max(1, min(4, len(os.sched_getaffinity(0)) // len(names))))
    shares = {"OMP_NUM_THREADS": threads, "TORCHINDUCTOR_COMPILE_THREADS": "4"}
    failures: dict[str, Failure] = {}
    outcomes = {}
    with ExitStack() as stack:
        start = time.monotonic()
        deadline = start + setting.seconds(PREPARING_SECONDS)
        exports = {}
        for model in {network.model for network in networks.values() if network.in_zoo}:
            (folder := setting.folder / model).mkdir()
            exports[model] = stack.enter_context(
                python_child("bench.zoo.export", model, folder, **shares)
            )
        arguments = setting.device, setting.folder
        duels = {
            name: stack.enter_context(python_child("bench.speed.duel", name, *arguments, **shares))
            for name in names
        }
        for model, export in exports.items():
            try:
                export.output(deadline - time.monotonic())
            except Failure as failure:
                failures |= {name: failure for name in names if networks[name].model == model}
        for name, duel in duels.items():
            try:
                duel.answer(deadline - time.monotonic())
            except Failure as failure:
                failures[name] = failure
        compiled = time.monotonic()
        for name, duel in duels.items():
            with report.attempt(name, target_of(networks[name])):
                if name in failures:
                    raise failures[name]
                duel.tell("go")
                figures = duel.answer(setting.seconds(TIMING_SECONDS))
                work = Work(**figures.pop("work"))
                outcomes[name] = Outcome(networks[name], work=work, **figures)
                add_row(report, outcomes[name])
            duel.stop()
    differences = ", ".join(f"{name} {each.difference:.0e}" for name, each in outcomes.items())
    report.notes.append(
        f"Relative differences from PyTorch's outputs: {differences or 'none made'}."
    )
    report.notes.append(
        f"Exporting and compiling took {compiled - start:.0f} s, "
        f"and tuning and timing {time.monotonic() - compiled:.0f} s."
    )
    return outcomes
