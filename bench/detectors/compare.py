"""How far a pipeline's boxes are from a reference's."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from skimage import data

import tarn
from bench.detectors.references import Found, Pixels

PIXELS = 1.0
SCORE = 0.02

Reference = Callable[[Pixels, float], Found]


@dataclass
class Difference:
    boxes: int
    pixels: float  # The most that a side is off; infinite if a box has no partner.
    score: float

    def passes(self) -> bool:
        return self.pixels <= PIXELS and self.score <= SCORE


def partners(own: Found, other: Found, threshold: float) -> list[tuple[float, float]]:
    """For each box of `own` that reaches the threshold, how far the nearest box of its class is in
    `other`, and how far that one's score."""
    gaps = []
    for i in np.flatnonzero(own.scores >= threshold):
        alike = other.classes == own.classes[i]
        distances = np.abs(other.boxes[alike] - own.boxes[i]).max(1)
        scores = np.abs(other.scores[alike] - own.scores[i])
        gaps.append(min(zip(distances, scores, strict=True), default=(np.inf, np.inf)))
    return gaps


def difference(got: Found, expected: Found, threshold: float) -> Difference:
    """Both lists must go down to SCORE under the threshold, so that a box that falls just short of
    it in one still has its partner."""
    missed = partners(expected, got, threshold)
    pixels, score = np.max([(0, 0), *missed, *partners(got, expected, threshold)], 0)
    return Difference(len(missed), pixels, score)


def photographs() -> dict[str, Pixels]:
    return {
        "astronaut": data.astronaut(),
        "cat": data.chelsea(),
        "coffee": data.coffee(),
        "motorcycle": data.stereo_motorcycle()[0],
        "cameraman": np.dstack([data.camera()] * 3),
    }


def at_many_sizes() -> Iterator[tuple[str, Pixels]]:
    """A box's error grows with the photograph, so they are also stretched to cameras' sizes."""
    for name, rgb in photographs().items():
        yield name, rgb
        for width, height in (1920, 1080), (3000, 4000):
            stretched = cv2.resize(rgb, (width, height), interpolation=cv2.INTER_CUBIC)
            yield f"{name}, {width}x{height}", np.asarray(stretched, np.uint8)


def run_tarn(pipeline: tarn.Pipeline, rgb: Pixels, step: str, threshold: float) -> Found:
    objects = pipeline.run(photo=rgb, overrides={f"{step}.threshold": threshold})["objects"]
    boxes = np.array([found["quad"][::2] for found in objects]).reshape(-1, 4)
    scores, classes = (np.array([found[key] for found in objects]) for key in ("score", "index"))
    return Found(boxes, scores, classes)


def compare(
    title: str, pipeline: tarn.Pipeline, step: str, threshold: float, reference: Reference
) -> bool:
    """Prints a row for each photograph. `step` is the decoder, whose threshold is overridden."""
    lowest = max(threshold - SCORE, 0)
    passes, boxes = True, 0
    for name, rgb in at_many_sizes():
        gap = difference(run_tarn(pipeline, rgb, step, lowest), reference(rgb, lowest), threshold)
        verdict = "ok" if gap.passes() else "FAILED"
        print(
            f"| {title} | {name} | {gap.boxes} | {gap.pixels:.2f} | {gap.score:.4f} | {verdict} |",
            flush=True,
        )
        passes, boxes = passes and gap.passes(), boxes + gap.boxes
    return passes and boxes > 0
