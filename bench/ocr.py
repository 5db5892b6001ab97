"""Running `tarn` on images, and scoring what it reads."""

import json
import subprocess
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from bench.paths import COMMAND, CONFIG


def read_images(images: Sequence[Path], device: str, *options: str) -> list[dict[str, Any]]:
    command = [
        str(part) for part in (COMMAND, "run", CONFIG, "--device", device, *options, *images)
    ]
    finished = subprocess.run(command, stdout=subprocess.PIPE)
    if finished.returncode not in (0, 1):
        raise subprocess.CalledProcessError(finished.returncode, command)
    return [json.loads(line) for line in finished.stdout.splitlines()]


def texts_of(row: dict[str, Any]) -> list[str]:
    return [line["text"] for line in row.get("lines", [])]


def squeezed(lines: Iterable[str]) -> list[str]:
    return ["".join(line.split()) for line in lines]


def line_f1(pages: Iterable[tuple[Sequence[str], Sequence[str]]]) -> float:
    """Over pairs of lines read and true lines. A line counts if it is exact, white space aside."""
    right = total = 0
    for read, true in pages:
        right += (Counter(squeezed(read)) & Counter(squeezed(true))).total()
        total += len(read) + len(true)
    return 2 * right / total
