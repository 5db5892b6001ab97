"""The images that the requests carry."""

from pathlib import Path

import numpy as np
from PIL import Image

from bench.ocr import stored_truth
from bench.speed.sheets import numbered_words, write_sheet
from bench.zoo.catalog import picture

# Files, each with the lines of text that it shows.
Pages = dict[Path, list[str]]


def tiles(folder: Path, side: int, count: int) -> list[Path]:
    """Coloured patches, for a classifier."""
    paths = [folder / f"tile-{index}.png" for index in range(count)]
    for index, path in enumerate(paths):
        pixels = picture(np.random.default_rng(index), side).transpose(1, 2, 0) * 50 + 128
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, compress_level=1)
    return paths


def stored_pages() -> Pages:
    return {path: lines or [] for path, lines in stored_truth("pages").items()}


def small_page(folder: Path) -> Pages:
    words = numbered_words(2)
    return {write_sheet(folder / "small.jpg", (200, 200), words): words}


def enlarged(folder: Path, pages: Pages, count: int, size: tuple[int, int], grain: int) -> Pages:
    """The first pages at another size. Noise of up to `grain` levels gives a JPEG the size of a
    camera's, since a smooth one is much quicker to decode."""
    larger = {}
    for source, lines in list(pages.items())[:count]:
        page = Image.open(source).convert("RGB").resize(size, Image.Resampling.BILINEAR)
        if grain:
            noise = np.random.default_rng(0).integers(0, grain, (size[1], size[0], 1), np.uint8)
            page = Image.fromarray(np.maximum(np.asarray(page), noise) - noise)
        path = folder / f"{source.stem}-{size[0]}.jpg"
        page.save(path, quality=92)
        larger[path] = lines
    return larger
