"""A loop of NV12 frames in which ten things drift about, and one is replaced every 30 frames.

The things are cut from scikit-image's pictures, and each keeps to a cell of a grid. Two cells
are always empty, so a cell rests for 60 frames, and its next thing starts a new track.
"""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from bench.arrays import Array

COLUMNS, ROWS = 4, 3
CELLS = COLUMNS * ROWS
OBJECTS = 10
FRAMES_A_CHANGE = 30
LENGTH = CELLS * FRAMES_A_CHANGE
FILL = 0.84  # The share of a cell's sides that a thing may take.
# The part of each picture that shows one thing. YOLOX-Nano finds these reliably at this size.
CUTS = {"astronaut.png": (110, 10, 340, 260), "horse.png": (0, 0, 400, 328)}
RGB_TO_BT709 = np.array(
    [[0.1826, 0.6142, 0.0620], [-0.1006, -0.3386, 0.4392], [0.4392, -0.3989, -0.0403]]
)


def planes_of(image: Image.Image) -> tuple[Array, Array]:
    """Luma, and rows of U and V by turns."""
    yuv = np.asarray(image) @ RGB_TO_BT709.T + (16, 128, 128)
    chroma = yuv[..., 1:].reshape(image.height // 2, 2, -1, 2, 2).mean((1, 3))
    return yuv[..., 0].round().astype(np.uint8), chroma.reshape(-1, image.width).astype(np.uint8)


def even(number: float) -> int:
    return int(number) // 2 * 2


def cut_things(photos: Path, width: float, height: float) -> list[tuple[Array, Array]]:
    things = []
    for name, box in CUTS.items():
        cut = Image.open(photos / name).convert("RGB").crop(box)
        scale = min(width / cut.width, height / cut.height)
        things.append(planes_of(cut.resize((even(cut.width * scale), even(cut.height * scale)))))
    return things


def frames(photos: Path, width: int, height: int) -> Iterator[Array]:
    across, down = width / COLUMNS, height / ROWS
    things = cut_things(photos, across * FILL, down * FILL)
    for number in range(LENGTH):
        frame = np.full((height * 3 // 2, width), 128, np.uint8)
        for turn in range(OBJECTS):
            cell = (number // FRAMES_A_CHANGE + turn) % CELLS
            luma, chroma = things[cell % len(things)]
            tall, wide = luma.shape
            angle = 2 * math.pi * number / (LENGTH / 3) + cell
            x = even(cell % COLUMNS * across + (across - wide) * (1 + math.cos(angle)) / 2)
            y = even(cell // COLUMNS * down + (down - tall) * (1 + math.sin(angle)) / 2)
            frame[y : y + tall, x : x + wide] = luma
            frame[height + y // 2 : height + (y + tall) // 2, x : x + wide] = chroma
        yield frame
