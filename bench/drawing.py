"""What the drawn samples share: their fonts, and the wear of a photograph."""

import io
import os
import random
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter, ImageFont

Sample = tuple[Image.Image, list[str]]

FONTS = {
    "sans": "truetype/dejavu/DejaVuSans.ttf",
    "mono": "truetype/dejavu/DejaVuSansMono.ttf",
    "serif": "truetype/dejavu/DejaVuSerif.ttf",
    "helvetica": "truetype/liberation/LiberationSans-Regular.ttf",
    "times": "truetype/liberation/LiberationSerif-Regular.ttf",
    "cjk": "opentype/noto/NotoSansCJK-Regular.ttc",
}


@cache
def font(name: str, size: int) -> ImageFont.FreeTypeFont:
    paths = [
        Path(root, "share/fonts", FONTS[name])
        for root in ("/usr", os.environ.get("TARN_PREFIX", "/usr"))
    ]
    if not any(path.exists() for path in paths):
        raise FileNotFoundError(f"the font {paths[0]} is not installed")
    return ImageFont.truetype(next(path for path in paths if path.exists()), size)


def as_photographed(image: Image.Image, chance: random.Random) -> Image.Image:
    """Uneven light, blur, noise and JPEG loss."""
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(0.7)), np.float32)
    light = np.linspace(chance.uniform(0.6, 1), chance.uniform(0.6, 1), image.width)[:, None]
    noise = np.random.default_rng(chance.randrange(1 << 30)).normal(0, 5, pixels.shape)
    saved = io.BytesIO()
    Image.fromarray((pixels * light + noise).clip(0, 255).astype(np.uint8)).save(
        saved, "JPEG", quality=70
    )
    return Image.open(saved)
