"""Compares Tarn with ONNX Runtime on well-known networks, and prints a Markdown table."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from bench.zoo.catalog import NOT_AVAILABLE, ROWS

TOLERANCES = {"fp32": 1e-3, "fp16": 2e-2}
LEAST_EFFECT = 10 * max(TOLERANCES.values())
CORES = len(os.sched_getaffinity(0))


def run_stage(stage: str, name: str, options: argparse.Namespace, *arguments: object) -> str:
    """In a process of its own, so that a crash or a hang costs one row, and memory comes back."""
    threads = str(CORES if ROWS[name].wants_all_cores else max(1, CORES // options.jobs))
    return subprocess.run(
        [sys.executable, "-m", f"bench.zoo.{stage}", name, *map(str, arguments)],
        env=os.environ | {"OMP_NUM_THREADS": threads, "TARN_THREADS": threads},
        timeout=options.timeout,
        capture_output=True,
        text=True,
        errors="replace",
        check=True,
    ).stdout


def exported(name: str, options: argparse.Namespace) -> Path:
    folder: Path = options.models / name
    if not folder.exists():
        partial = options.models / f"{name}.partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        try:
            run_stage("export", name, options, partial)
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return folder / "model.onnx"


def judge(figures: dict[str, float], precisions: list[str]) -> str:
    if not figures["effect"] >= LEAST_EFFECT:
        return "FAILED: an output hardly depends on the input"
    missed = [name for name in precisions if not figures[name] <= TOLERANCES[name]]
    return f"FAILED in {' and '.join(missed)}" if missed else "ok"


def measure(name: str, options: argparse.Namespace) -> tuple[dict[str, float], str]:
    """Returns the figures and the verdict."""
    precisions = ["fp32"] if options.device == "cpu" else list(TOLERANCES)
    try:
        path = exported(name, options)
        figures = json.loads(run_stage("compare", name, options, path, options.device, *precisions))
    except subprocess.TimeoutExpired as late:
        return {}, f"FAILED: {late.cmd[2]} took over {options.timeout:g} s"
    except subprocess.CalledProcessError as failure:
        last_line = failure.stderr.strip().rpartition("\n")[2]
        if failure.returncode == NOT_AVAILABLE:
            return {}, f"not run: {last_line}"
        print(f"{name}: {failure.stderr[-1500:]}", file=sys.stderr)
        return {}, f"FAILED with status {failure.returncode}: {last_line[:200]}"
    return figures, judge(figures, precisions)


def cells_of(name: str, options: argparse.Namespace) -> list[str]:
    start = time.monotonic()
    figures, verdict = measure(name, options)
    return [
        name,
        ROWS[name].exporter,
        ", ".join(map(str, ROWS[name].batches)),
        f"{figures['effect']:.2f}" if figures else "",
        *(f"{figures[key]:.1e}" if key in figures else "" for key in TOLERANCES),
        f"{time.monotonic() - start:.0f}",
        verdict,
    ]


def print_cells(*cells: str) -> None:
    print("|", " | ".join(cell.replace("|", "\\|") for cell in cells), "|", flush=True)


def sum_up(device: str, verdicts: list[str]) -> int:
    """Prints the counts, and returns the exit status."""
    passed, failed = verdicts.count("ok"), sum(text.startswith("FAILED") for text in verdicts)
    not_run = len(verdicts) - passed - failed
    print(f"\nOn {device}: {passed} ok, {failed} failed, {not_run} not run.")
    return 0 if passed and not failed else 1


def read_options() -> argparse.Namespace:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser = argparse.ArgumentParser(prog="zoo", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=", ".join(ROWS))
    add("--device", required=True, help="cpu, cuda or cuda:N")
    add("--models", type=Path, default=cache / "tarn/zoo", metavar="DIR", help="keeps the exports")
    add("--jobs", type=int, default=max(1, CORES // 2), metavar="N", help="rows at a time")
    add("--timeout", type=float, default=900, metavar="S", help="for an export or a comparison")
    options = parser.parse_args()
    if unknown := set(options.names) - set(ROWS):
        parser.error(f"there is no row {', '.join(unknown)}; see --help")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    return options


def main() -> int:
    options = read_options()
    names = dict.fromkeys(options.names or ROWS)
    titles = ["model", "exporter", "batches", "input's effect", *TOLERANCES, "seconds", "verdict"]
    print_cells(*titles)
    print_cells(*["---"] * len(titles))
    verdicts = []
    with ThreadPoolExecutor(options.jobs) as threads:
        try:
            for done in as_completed([threads.submit(cells_of, name, options) for name in names]):
                print_cells(*done.result())
                verdicts.append(done.result()[-1])
        finally:
            threads.shutdown(cancel_futures=True)
    return sum_up(options.device, verdicts)


if __name__ == "__main__":
    sys.exit(main())
