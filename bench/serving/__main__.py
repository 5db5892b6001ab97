"""Measures tarn-server over loopback against its targets, or soaks it."""

import argparse
import sys
import tempfile
from pathlib import Path

from bench.serving import speed
from bench.serving.soak import soak

PARTS = ("pages", "models", "soak")


def main() -> int:
    parser = argparse.ArgumentParser(prog="serving", description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"of {PARTS}; by default all but soak"
    )
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seconds", type=float, default=3, help="for each measurement")
    parser.add_argument("--minutes", type=float, default=10, help="for the soak")
    arguments = parser.parse_args()
    parts = arguments.parts or PARTS[:2]
    if not set(parts) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    with tempfile.TemporaryDirectory() as folder:
        bench = speed.Bench(Path(folder), arguments.device, arguments.seconds)
        if "pages" in parts:
            speed.pages(bench)
        if "models" in parts:
            speed.models(bench)
        if "soak" in parts:
            is_flat = soak(bench.folder, bench.device, arguments.minutes)
            bench.judge(
                f"{arguments.minutes:g} minutes of mixed load",
                "flat" if is_flat else "not flat",
                is_flat,
            )
    return bool(bench.misses)


if __name__ == "__main__":
    sys.exit(main())
