"""Compares Tarn with RapidOCR on the CPU: line F1 on several kinds of image, then time a page.

Both use the same models, with their default settings and all the machine's cores. It fails if Tarn
takes more than twice RapidOCR's time.
"""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from rapidocr_onnxruntime import RapidOCR

from bench.ocr import line_f1, read_images, texts_of
from bench.paths import COMMAND, CONFIG, OCR_DATA
from bench.samples import KINDS

SAMPLES_OF_A_KIND = 8


def peer_texts(peer: Any, image: Path) -> list[str]:
    return [line[1] for line in peer(str(image))[0] or []]


def compare_accuracy(peer: Any, kind: str, truth: dict[Path, list[str]]) -> None:
    ours = line_f1(zip(map(texts_of, read_images(list(truth), "cpu")), truth.values(), strict=True))
    theirs = line_f1((peer_texts(peer, image), lines) for image, lines in truth.items())
    print(f"{kind:24}{sum(map(len, truth.values())):6}{ours:8.3f}{theirs:10.3f}", flush=True)


def drawn_samples(kind: str, folder: Path) -> dict[Path, list[str]]:
    chance = random.Random(kind)
    truth = {}
    for index in range(SAMPLES_OF_A_KIND):
        path = folder / f"{index}.png"
        image, truth[path] = KINDS[kind](chance)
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
    peer = RapidOCR()
    print(f"{'line F1':24}{'lines':>6}{'Tarn':>8}{'RapidOCR':>10}")
    for name in ("pages", "long"):
        truth = json.loads((OCR_DATA / name / "truth.json").read_text())
        compare_accuracy(
            peer, name, {OCR_DATA / name / file: lines for file, lines in truth.items()}
        )
    with tempfile.TemporaryDirectory() as folder:
        for kind in KINDS:
            compare_accuracy(peer, kind, drawn_samples(kind, Path(folder)))
    pages = sorted((OCR_DATA / "pages").glob("*.jpg"))
    theirs = peer_milliseconds(peer, pages)
    command = [COMMAND, "bench", CONFIG, "--device=cpu", "--rounds=1", "--json", *pages]
    ours = json.loads(subprocess.check_output([str(part) for part in command]))["p50_ms"]
    print(f"\nMedian ms a page, from decoded pixels: Tarn {ours:.0f}, RapidOCR {theirs:.0f}")
    return 0 if ours <= 2 * theirs else 1


if __name__ == "__main__":
    sys.exit(main())
