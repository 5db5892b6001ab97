"""The rows for more models than the pool can hold.

Each is a different ResNet-18 in a pipeline of its own, like that of the ResNet-50 rows. They are
lazy, so that they load in parallel. The pass that comes before a measurement opens each and sends
it one request. A miss is a request that finds its weights off the device.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from bench.sharing.generator import Figures, Generator
from bench.sharing.report import percent
from bench.sharing.resnets import MODEL, Family
from bench.sharing.setting import Setting
from bench.speed.children import Failure
from bench.speed.report import Target
from bench.synthetic import MIB

GIB = 1024 * MIB
GRANULE = 2 * MIB
WORKING_ROOM = 16 * MIB  # For one request's scratch and edges. It is less than a model.
RATE_200 = Target("200 ResNet-18s in 1 GiB, 16 callers", "/s", 3500, at_least=True)
TAIL_200 = Target("200 ResNet-18s in 1 GiB, 16 callers, p99.9", " ms", 25)
TAIL_1000 = Target("1,000 ResNet-18s in 4 GiB, 2,000 a second, p99.9", " ms", 25)
MISSES = Target("48 ResNet-18s in a cycle with room for 44, misses", "%", 35)


@contextmanager
def after_one_pass(
    setting: Setting, family: Family, count: int, **budgets: int
) -> Iterator[Generator]:
    """Gives a generator whose fleet 0 is that many models of the family."""
    start = time.monotonic()
    with Generator(setting.device) as generator:
        configs = [family.config(family.model(seed), lazy=True) for seed in range(count)]
        empty = generator.pool(**budgets)
        held = generator.open(configs, setting.tiles[:1], models=[MODEL])["models_held"]
        if held != count:
            raise Failure(f"Tarn holds {held} different models, and not {count}")
        setting.report.notes.append(
            f"{count} models: the pass took {time.monotonic() - start:.1f} s. "
            f"Before it, {empty['outside_bytes'] / MIB:.0f} MiB were in use outside the pool."
        )
        yield generator


def note_memory(setting: Setting, figures: Figures) -> None:
    def change(key: str) -> str:
        return f"{figures['before'][key] / MIB:.0f} to {figures['after'][key] / MIB:.0f}"

    setting.report.notes += [
        f"  {figures['loads']} swap-ins, {figures['file_loads']} of them from files, for "
        f"{figures['requests']} requests; {figures['resident']} models were resident at the end.",
        f"  MiB, before to after: outside the pool {change('outside_bytes')}, "
        f"the pool's peak {change('peak_held_bytes')}, plans {change('host_plan_bytes')},",
        f"  the host cache {change('host_bytes')}, "
        f"of which page-locked {change('host_pinned_bytes')}.",
    ]


def measure(setting: Setting, generator: Generator, title: str, **stream: object) -> Figures:
    """Measures straight after the pass, while the host cache may still be being page-locked. With
    --settle it then waits for that, and measures again; the target is judged by the first."""
    figures = setting.measure_one(generator, title, fleet=0, **stream)
    note_memory(setting, figures)
    if setting.settle:
        deadline = time.monotonic() + setting.settle
        while time.monotonic() < deadline:
            pool = generator.pool()
            if pool["host_pinned_bytes"] >= pool["host_bytes"]:
                break
            time.sleep(0.05)
        note_memory(setting, setting.measure_one(generator, "  once settled", fleet=0, **stream))
    return figures


def two_hundred(setting: Setting) -> None:
    """200 models, stored in fp32 and run in fp16, share 1 GiB. 16 threads call pipeline_run in a
    loop, and choose the n-th model with a weight of 1/n, which is Zipf(1)."""
    count, budget = setting.scaled(200, 20), setting.scaled(GIB, 32 * MIB)
    with after_one_pass(setting, setting.family(18), count, budget_bytes=budget) as generator:
        title, callers = "200 ResNet-18s, 16 callers", setting.scaled(16, 2)
        figures = measure(setting, generator, title, callers=callers, choice="zipf")
    setting.report.judge(RATE_200, figures["per_second"], figures)
    setting.report.judge(TAIL_200, figures["p999_ms"], figures)


def thousand(setting: Setting) -> None:
    """1,000 models, stored in fp16, share 4 GiB and a host cache of 32 GiB. Requests arrive through
    pipeline_submit as a Poisson process of 2,000 a second, and choose by Zipf(1). Latency is
    counted from the scheduled arrival."""
    family, count = setting.family(18, "float16"), setting.scaled(1000, 20)
    budgets = {"budget_bytes": setting.scaled(4 * GIB, 32 * MIB), "host_budget_bytes": 32 * GIB}
    with after_one_pass(setting, family, count, **budgets) as generator:
        title, rate = "1,000 ResNet-18s, 2,000 a second", setting.scaled(2000, 200)
        figures = measure(setting, generator, title, per_second=rate, choice="zipf")
    setting.report.judge(TAIL_1000, figures["p999_ms"], figures)


def cycle(setting: Setting) -> None:
    """One thread calls 48 models in turn. The budget is the weights of 44 and 16 MiB to run in."""
    family, count = setting.family(18), setting.scaled(48, 20)
    each = -(-family.parameters * setting.scaled(2, 4) // GRANULE) * GRANULE
    budget = setting.scaled(44, 10) * each + WORKING_ROOM
    with after_one_pass(setting, family, count, budget_bytes=budget) as generator:
        figures = measure(setting, generator, "48 ResNet-18s in a cycle", callers=1)
    setting.report.judge(MISSES, percent(figures["miss_rate"]), figures)
