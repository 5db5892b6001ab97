"""Running `tarn` on images, and scoring what it reads."""

import json
import subprocess
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.paths import COMMAND, CONFIG, OCR_DATA

# For each image, the lines that were read and the true ones.
Readings = Iterable[tuple[Sequence[str], Sequence[str]]]


def read_images(
    images: Sequence[Path], device: str, *options: str, config: Path = CONFIG
) -> list[dict[str, Any]]:
    command = [
        str(part) for part in (COMMAND, "run", config, "--device", device, *options, *images)
    ]
    finished = subprocess.run(command, stdout=subprocess.PIPE)
    if finished.returncode not in (0, 1):
        raise subprocess.CalledProcessError(finished.returncode, command)
    return [json.loads(line) for line in finished.stdout.splitlines()]


def stored_truth(name: str) -> dict[Path, list[str] | None]:
    """The images of a set and their lines, or None for one that must be refused."""
    truth = json.loads((OCR_DATA / name / "truth.json").read_text())
    return {OCR_DATA / name / file: lines for file, lines in truth.items()}


def texts_of(row: dict[str, Any]) -> list[str]:
    """From the output of a config that gives lines, or the whole text."""
    whole: str = row.get("text", "")
    return [line["text"] for line in row.get("lines", [])] or [*filter(None, whole.splitlines())]


def squeezed(lines: Iterable[str], gap: str = "") -> list[str]:
    return [gap.join(line.split()) for line in lines]


def line_f1(pages: Readings, gap: str = " ") -> float:
    """A line counts if it is exact. With an empty `gap`, the spaces between words do not count."""
    right = total = 0
    for read, true in pages:
        right += (Counter(squeezed(read, gap)) & Counter(squeezed(true, gap))).total()
        total += len(read) + len(true)
    return 2 * right / total


def edit_distance(read: Sequence[str], true: Sequence[str]) -> int:
    wanted, steps = np.array(true, str), np.arange(len(true) + 1)
    costs = steps
    for word in read:
        changed_or_dropped = np.minimum(costs[:-1] + (wanted != word), costs[1:] + 1)
        costs = np.minimum.accumulate(np.append(costs[0] + 1, changed_or_dropped) - steps) + steps
    return int(costs[-1])


def word_error_rate(pages: Readings) -> float:
    """The words to add, drop or change for each true word. A word out of order counts too."""
    words = [(" ".join(read).split(), " ".join(true).split()) for read, true in pages]
    return sum(edit_distance(*pair) for pair in words) / sum(len(true) for _, true in words)
