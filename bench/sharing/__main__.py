"""Measures how well requests and models share one GPU, against Tarn's targets.

It fails on an error, a failed request or a wrong answer. A missed target is only printed as missed.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from bench.sharing import many_models, one_model, pages
from bench.sharing.setting import Setting
from bench.speed.report import Target

ROWS: dict[str, tuple[Callable[[Setting], None], list[Target]]] = {
    "crowd": (one_model.crowd, [one_model.RATE, one_model.P99]),
    "variants": (one_model.variants, []),
    "alone": (one_model.alone, [one_model.ALONE, one_model.SESSION]),
    "beside": (pages.beside, [target for pair in pages.BESIDE.values() for target in pair]),
    "200": (many_models.two_hundred, [many_models.RATE_200, many_models.TAIL_200]),
    "1000": (many_models.thousand, [many_models.TAIL_1000]),
    "cycle": (many_models.cycle, [many_models.MISSES]),
    "photo": (pages.photo, [pages.PHOTO]),
    "pages": (pages.pages, [pages.TWO_CORES, pages.ALL_CORES]),
}


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "bench sharing",
        description=__doc__,
        epilog="\n\n".join(f"{name}:\n    {row.__doc__}" for name, (row, _) in ROWS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("rows", nargs="*", metavar="NAME", help=f"{', '.join(ROWS)} (default: all)")
    add("--seconds", type=float, default=3, help="the length of each measurement (default: 3)")
    add("--warm-up", type=float, default=0.5, help="uncounted seconds before each (default: 0.5)")
    add("--callers", type=int, default=16, help="for pages from JPEG (default: 16)")
    add(
        "--settle",
        type=float,
        default=0,
        metavar="SECONDS",
        help="measure many models again, after waiting up to this long for page-locking",
    )
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu is a tiny rehearsal")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row {min(unknown)!r}; the rows are {', '.join(ROWS)}")
    if arguments.seconds <= 0 or arguments.callers <= 0 or arguments.warm_up < 0:
        parser.error("--seconds and --callers must be above 0, and --warm-up at least 0")
    return arguments


def main() -> int:
    arguments, times = read_arguments(), []
    with tempfile.TemporaryDirectory() as folder:
        setting = Setting(
            arguments.device,
            Path(folder),
            arguments.seconds,
            arguments.warm_up,
            arguments.callers,
            arguments.settle,
        )
        report = setting.report
        if not setting.on_gpu:
            print("This is a rehearsal on tiny sizes, so its figures mean nothing.\n")
        report.print_headings()
        for name in arguments.rows or ROWS:
            (row, targets), start, known = ROWS[name], time.monotonic(), len(report.errors)
            with report.attempt(name, *targets):
                row(setting)
            times.append(f"{name} {time.monotonic() - start:.1f}")
            for error in report.errors[known:]:
                print(f"bench: {error}", file=sys.stderr)
    report.print_verdicts()
    print(f"\nSeconds taken: {', '.join(times)}.")
    return 1 if report.errors else 0


if __name__ == "__main__":
    sys.exit(main())
