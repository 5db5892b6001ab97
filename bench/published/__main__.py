"""Compares Tarn with ONNX Runtime on published files and on what users' tools make of their own
models, and prints a Markdown table."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from bench.published.catalog import ROWS
from bench.zoo.__main__ import TOLERANCES, print_cells, sum_up
from bench.zoo.catalog import NOT_AVAILABLE

# Ties move a quantised network's output by up to this, between ONNX Runtime's own levels too.
ROUNDING_TOLERANCE = 4e-2
COLUMNS = {"fp32": ".1e", "fp16": ".1e", "spread": ".1e", "nudged": ".1e", "ms": ".1f"}


def measure(name: str, options: argparse.Namespace) -> tuple[dict[str, float], str]:
    """Returns the figures and the verdict. A process of its own keeps a crash to one row."""
    row = ROWS[name]
    precisions = ["fp32"] if options.device == "cpu" or row.only_fp32 else list(TOLERANCES)
    arguments = [name, str(options.models), options.device, *precisions]
    try:
        done = subprocess.run(
            [sys.executable, "-m", "bench.published.compare", *arguments],
            timeout=options.timeout,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except subprocess.TimeoutExpired:
        return {}, f"FAILED: it took over {options.timeout:g} s"
    last_line = done.stderr.strip().rpartition("\n")[2][:300]
    if done.returncode == NOT_AVAILABLE:
        return {}, f"not run: {last_line}"
    if done.returncode:
        return {}, f"FAILED with status {done.returncode}: {last_line}"
    figures = json.loads(done.stdout)
    limits = dict.fromkeys(TOLERANCES, ROUNDING_TOLERANCE) if row.rounds else TOLERANCES
    missed = [kind for kind in precisions if not figures[kind] <= limits[kind]]
    return figures, f"FAILED in {' and '.join(missed)}" if missed else "ok"


def read_options() -> argparse.Namespace:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser = argparse.ArgumentParser(prog="published", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=", ".join(ROWS))
    add("--device", required=True, help="cpu, cuda or cuda:N")
    add("--models", type=Path, default=cache / "tarn/published", metavar="DIR", help="keeps files")
    add("--timeout", type=float, default=600, metavar="S", help="for each row")
    options = parser.parse_args()
    if unknown := set(options.names) - set(ROWS):
        parser.error(f"there is no row {', '.join(unknown)}; see --help")
    return options


def main() -> int:
    options, verdicts = read_options(), []
    options.models.mkdir(parents=True, exist_ok=True)
    print_cells("model", *COLUMNS, "verdict")
    print_cells(*["---"] * (len(COLUMNS) + 2))
    for name in options.names or ROWS:
        figures, verdict = measure(name, options)
        cells = [
            f"{figures[key]:{form}}" if key in figures else "" for key, form in COLUMNS.items()
        ]
        print_cells(name, *cells, verdict)
        verdicts.append(verdict)
    return sum_up(options.device, verdicts)


if __name__ == "__main__":
    sys.exit(main())
