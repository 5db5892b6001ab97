"""Compares Tarn with RapidOCR on the CPU: accuracy on several kinds of image, then time a page.

Each uses its own default models and settings, and all the machine's cores. It fails if Tarn takes
more than twice RapidOCR's time.
"""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from rapidocr import RapidOCR

from bench.drawing import Sample
from bench.layouts import LAYOUTS
from bench.ocr import line_f1, read_images, stored_truth, texts_of, word_error_rate
from bench.paths import COMMAND, CONFIG
from bench.samples import KINDS

SAMPLES_OF_A_KIND = 8

Truth = Mapping[Path, list[str] | None]


def compare_accuracy(peer: Any, kind: str, truth: Truth) -> None:
    true = [lines or [] for lines in truth.values()]
    ours = map(texts_of, read_images(list(truth), "cpu"))
    theirs = (list(peer(str(image)).txts or []) for image in truth)
    both = [list(zip(read, true, strict=True)) for read in (ours, theirs)]
    scores = [score(pairs) for score in (line_f1, word_error_rate) for pairs in both]
    print(f"{kind:24}{sum(map(len, true)):6}", *(f"{x:13.3f}" for x in scores), flush=True)


def drawn_samples(kind: str, draw: Callable[[random.Random], Sample], folder: Path) -> Truth:
    chance = random.Random(kind)
    truth = {}
    for index in range(SAMPLES_OF_A_KIND):
        path = folder / f"{index}.png"
        image, truth[path] = draw(chance)
        image.save(path)
    return truth


def peer_milliseconds(peer: Any, pages: list[Path]) -> float:
    times = []
    for page in pages:
        pixels = np.asarray(Image.open(page))[..., ::-1].copy()
        start = time.perf_counter()
        peer(pixels)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def main() -> int:
    peer = RapidOCR(params={"Global.log_level": "error"})
    headings = ["line F1: Tarn", "RapidOCR", "WER: Tarn", "RapidOCR"]
    print(f"{'RapidOCR ' + version('rapidocr'):24}{'lines':>6}", *(f"{x:>13}" for x in headings))
    for name in ("pages", "long", "documents"):
        compare_accuracy(peer, name, stored_truth(name))
    with tempfile.TemporaryDirectory() as folder:
        for kind, draw in (KINDS | LAYOUTS).items():
            compare_accuracy(peer, kind, drawn_samples(kind, draw, Path(folder)))
    pages = list(stored_truth("pages"))[:SAMPLES_OF_A_KIND]
    theirs = peer_milliseconds(peer, pages)
    command = [COMMAND, "bench", CONFIG, "--device=cpu", "--rounds=1", "--json", *pages]
    ours = json.loads(subprocess.check_output([str(part) for part in command]))["p50_ms"]
    print(f"\nMedian ms a page, from decoded pixels: Tarn {ours:.0f}, RapidOCR {theirs:.0f}")
    return 0 if ours <= 2 * theirs else 1


if __name__ == "__main__":
    sys.exit(main())
