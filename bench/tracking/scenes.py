"""Generated sequences with known identities, and what a detector would make of them.

People-shaped boxes walk about a frame. One that stands lower in the frame is nearer, and hides
those behind it, as do pillars. The less of an object shows, the lower it scores, the less exact its
box is, and the likelier it is to be missed.
"""

from dataclasses import dataclass

import numpy as np

from bench.arrays import Array

WIDTH, HEIGHT = 1920, 1080


@dataclass(frozen=True)
class Kind:
    """Speeds are in pixels a frame, and the rest are shares or chances."""

    objects: int = 14
    speed: float = 4
    turning: float = 0.02  # How much of its speed an object's velocity may change by in a frame.
    crossing: bool = False  # Whether they all walk along one band, in both directions.
    pillars: int = 0
    missed: float = 0.03
    jitter: float = 0.025
    false_boxes: float = 0.3  # In a frame, on average.
    pan: float = 0  # The camera's greatest speed.
    rebounds: float = 0  # That an object turns straight back in a frame.


KINDS = {
    "crossings": Kind(crossing=True),
    "missed detections": Kind(missed=0.3, false_boxes=1),
    "occlusion": Kind(pillars=4),
    "camera pans": Kind(pan=14),
    "quick turns": Kind(speed=9, turning=0.12),
    "rebounds": Kind(speed=7, rebounds=0.015, missed=0.1),
    "a crowd": Kind(objects=60, speed=3),
    "all at once": Kind(
        objects=25,
        speed=5,
        turning=0.05,
        crossing=True,
        pillars=2,
        missed=0.15,
        jitter=0.04,
        false_boxes=1,
        pan=8,
    ),
}


@dataclass(frozen=True)
class Frame:
    ids: Array
    boxes: Array  # The true ones, as left, top, right and bottom.
    detections: Array  # Boxes with their scores.


def shared_areas(a: Array, b: Array) -> Array:
    sides = np.minimum(a[:, None, 2:4], b[:, 2:4]) - np.maximum(a[:, None, :2], b[:, :2])
    return np.asarray(sides.clip(0).prod(-1))


def areas(boxes: Array) -> Array:
    return np.asarray((boxes[:, 2:4] - boxes[:, :2]).prod(-1))


def overlaps(a: Array, b: Array) -> Array:
    """The intersection over union of each pair."""
    shared = shared_areas(a, b)
    return np.asarray(shared / (areas(a)[:, None] + areas(b) - shared))


def boxes_of(feet: Array, statures: Array) -> Array:
    heights = statures * (70 + feet[:, 1] * 0.16)
    x, y = feet.T
    return np.stack([x - heights * 0.2, y - heights, x + heights * 0.2, y], 1)


class Walkers:
    """An object that leaves the frame is replaced by a new one, which comes in at a side."""

    def __init__(self, kind: Kind, random: np.random.Generator) -> None:
        self.kind, self.random = kind, random
        self.ids = np.zeros(kind.objects, int)
        self.feet, self.velocities = np.zeros((2, kind.objects, 2))
        self.statures = np.zeros(kind.objects)
        for index in range(kind.objects):
            self.enter(index, random.uniform(0, WIDTH))

    def enter(self, index: int, x: float) -> None:
        kind, random = self.kind, self.random
        angle = random.normal(0, 0.1 if kind.crossing else 0.5) + (np.pi if x > WIDTH / 2 else 0)
        speed = kind.speed * random.uniform(0.4, 1.6)
        self.ids[index] = self.ids.max() + 1
        self.feet[index] = x, random.uniform(*((550, 750) if kind.crossing else (200, HEIGHT)))
        self.velocities[index] = speed * np.cos(angle), speed * np.sin(angle) / 2
        self.statures[index] = random.uniform(0.8, 1.2)

    def step(self, pan: float) -> None:
        change = self.random.normal(0, self.kind.turning * self.kind.speed, self.feet.shape)
        self.velocities += change * (1, 0.5)
        if self.kind.rebounds:
            self.velocities[self.random.random(len(self.ids)) < self.kind.rebounds] *= -1
        self.feet += self.velocities - (pan, 0)
        for index in np.flatnonzero(
            ((self.feet < (0, 150)) | (self.feet > (WIDTH, HEIGHT))).any(1)
        ):
            self.enter(int(index), self.random.choice([1, WIDTH - 1]))


def detect(kind: Kind, boxes: Array, pillars: Array, random: np.random.Generator) -> Array:
    nearer = boxes[:, 3] > boxes[:, None, 3]
    hidden = np.hstack([shared_areas(boxes, boxes) * nearer, shared_areas(boxes, pillars)])
    shown = (1 - hidden / areas(boxes)[:, None]).prod(1)
    scores = (0.88 * shown + random.normal(0, 0.08, len(boxes))).clip(0, 0.99)
    sides = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    noise = random.normal(0, kind.jitter, boxes.shape) * sides * (2 - shown[:, None])
    found = (scores > 0.1) & (random.random(len(boxes)) > kind.missed + 0.4 * (1 - shown))
    count = random.poisson(kind.false_boxes)
    false = boxes_of(random.uniform((0, 200), (WIDTH, HEIGHT), (count, 2)), np.ones(count))
    rows = np.vstack(
        [
            np.column_stack([boxes + noise, scores])[found],
            np.column_stack([false, 0.1 + random.beta(1, 4, count) * 0.85]),
        ]
    )
    return rows[np.argsort(-rows[:, 4])].astype(np.float32)


def generate(kind: Kind, seed: int, length: int = 300) -> list[Frame]:
    random = np.random.default_rng(seed)
    walkers = Walkers(kind, random)
    lefts, widths = random.uniform(0, WIDTH, kind.pillars), random.uniform(50, 130, kind.pillars)
    frames, pan, aim = [], 0.0, 0.0
    for _ in range(length):
        if random.random() < 1 / 40:
            aim = random.choice([-1, 0, 1]) * random.uniform(0.5, 1) * kind.pan
        pan += (aim - pan) / 4
        walkers.step(pan)
        lefts = (lefts - pan) % WIDTH
        pillars = np.stack([lefts, 0 * lefts, lefts + widths, 0 * lefts + HEIGHT], 1)
        boxes = boxes_of(walkers.feet, walkers.statures)
        frames.append(Frame(walkers.ids.copy(), boxes, detect(kind, boxes, pillars, random)))
    return frames
