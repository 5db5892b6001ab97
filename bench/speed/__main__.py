"""Measures Tarn against its speed targets, beside PyTorch on the same GPU.

It fails on an error or a wrong output. A missed target is only printed as missed.
`bench sharing` measures many callers and many models; see its own --help.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from bench.paths import CONFIG
from bench.speed import networks
from bench.speed.breakdown import print_breakdown
from bench.speed.catalog import ALL_NETWORKS, GROUPS
from bench.speed.children import Failure
from bench.speed.growth import print_growth
from bench.speed.pages import Pages
from bench.speed.reading import print_reading
from bench.speed.report import Report
from bench.speed.setting import Setting

PARTS = ["networks", "pages", "wider", "tf32", "reading", "swapping", *ALL_NETWORKS]
LONG_PART_SECONDS = 400
OPENING_SECONDS = 60


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="NAME", help=f"{', '.join(PARTS)} (default: the first two)")
    add("--profile", action="store_true", help="also print where a page's time goes")
    add("--alone", action="store_true", help="time networks without PyTorch's, kernel by kernel")
    add("--callers", type=int, default=16, help="for pages from JPEG bytes (default: 16)")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu is a short rehearsal")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}; the parts are {', '.join(PARTS)}")
    if ("swapping" in arguments.parts or arguments.alone) and arguments.device == "cpu":
        parser.error("swapping and --alone need a GPU")
    return arguments


def product_of(setting: Setting) -> str:
    """ocr.yaml loads with either family of models. This also brings the libraries into the system's
    file cache."""
    with replace(setting, config=CONFIG).tarn("check", "--json") as child:
        return str(json.loads(child.output(OPENING_SECONDS))["product"])


def networks_in(parts: list[str]) -> list[str]:
    chosen = {name for part in parts for name in GROUPS.get(part, [part])}
    return [name for name in ALL_NETWORKS if name in chosen]


def run_alone(setting: Setting, report: Report, names: list[str]) -> None:
    with report.attempt("timing the networks alone"):
        for failure in networks.export_models(
            setting, map(ALL_NETWORKS.__getitem__, names)
        ).values():
            raise failure
        command = [sys.executable, "-m", "bench.speed.alone", str(setting.folder), *names]
        subprocess.run(command, check=True, timeout=LONG_PART_SECONDS)


def run(setting: Setting, report: Report, parts: list[str], profile: bool) -> None:
    names = networks_in(parts)
    beside = f", beside PyTorch {version('torch')}" if names else ""
    print(f"{product_of(setting)}{beside}\n")
    outcomes = networks.measure(setting, report, names) if names else {}
    pages = Pages(setting, report)
    if "pages" in parts:
        pages.measure(outcomes)
        print_growth(setting, report, pages.alone)
        pages.check_letters()
    if report.notes:
        print("", *report.notes, sep="\n")
    if profile:
        print_breakdown(pages)
    if "reading" in parts:
        with report.attempt("reading"):
            print_reading(setting)
    if "swapping" in parts:
        print()
        with report.attempt("swapping"):
            command = [sys.executable, "-m", "bench.swapping"]
            subprocess.run(command, check=True, timeout=LONG_PART_SECONDS)


def main() -> int:
    arguments, report, start = read_arguments(), Report(), time.monotonic()
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    with tempfile.TemporaryDirectory() as folder:
        setting = Setting(arguments.device, arguments.callers, Path(folder))
        parts = arguments.parts or PARTS[:2]
        try:
            if arguments.alone:
                run_alone(setting, report, networks_in(parts))
            else:
                run(setting, report, parts, arguments.profile)
        except Failure as failure:
            report.errors.append(f"Tarn cannot start on {setting.device}: {failure}")
    print(f"\nThis took {time.monotonic() - start:.0f} s.")
    for error in report.errors:
        print(f"bench: {error}", file=sys.stderr)
    return 1 if report.errors else 0


if __name__ == "__main__":
    sys.exit(main())
