"""Where the mean warm page's time goes: by step on the host, and by kernel on the device."""

import json
from collections import Counter
from collections.abc import Sequence

from bench.speed.children import python_child
from bench.speed.pages import Pages
from bench.speed.setting import COMMAND_SECONDS
from bench.speed.traffic import BOOKKEEPING

Span = tuple[str, int, int]  # A name, a start and an end, in nanoseconds.
KERNELS_SHOWN = 30


def print_kernels(heading: str, spans: Sequence[Span], runs: int) -> None:
    """A kernel may start early and wait for the one before, so overlaps count for the earlier."""
    counts: Counter[str] = Counter()
    times: Counter[str] = Counter()
    reached = 0
    for name, start, end in sorted(spans, key=lambda span: span[1]):
        counts[name] += 1
        times[name] += max(0, end - max(start, reached))
        reached = max(reached, end)
    ranked = [name for name, _ in times.most_common()]
    groups = {name: [name] for name in ranked[:KERNELS_SHOWN]}
    if others := ranked[KERNELS_SHOWN:]:
        groups[f"{len(others)} others"] = others
    print(f"\n{heading:72}{'launches':>9}{'ms':>8}")
    for title, names in (groups | {"all": ranked}).items():
        count, total = (sum(tally[name] for name in names) / runs for tally in (counts, times))
        print(f"{title[:70]:72}{count:9.1f}{total / 1e6:8.3f}")


def print_breakdown(pages: Pages) -> None:
    setting = pages.setting
    with pages.report.attempt("timing the steps"):
        steps = (pages.alone or setting.bench(setting.pages, 10))["step_ms"]
        print(f"\n{'host time for a page, waits included':81}{'ms':>8}")
        for name, milliseconds in [*steps.items(), ("all", sum(steps.values()))]:
            print(f"{name:81}{milliseconds:8.3f}")
    if pages.calls:
        counts = Counter(name for calls in pages.calls for name in calls if name not in BOOKKEEPING)
        print(f"\n{'driver calls for a page':81}{'calls':>8}")
        for name, count in counts.most_common():
            print(f"{name:81}{count / len(pages.calls):8.1f}")
    spans = []
    if setting.on_gpu:
        with (
            pages.report.attempt("timing the kernels"),
            python_child("bench.speed.traced_pages", "work", setting.device) as child,
        ):
            spans = json.loads(child.output(COMMAND_SECONDS))
    if spans:
        print_kernels("device time for a page", spans, len(setting.pages))
    else:
        print("\ndevice time for a page: not measured")
