"""Draws images of kinds that the page set lacks, with their true text."""

import random
import re
from collections.abc import Callable

from PIL import Image, ImageDraw
from skimage import data

from bench.drawing import Sample, as_photographed, font

WORDS = re.findall(r"\w+", "Harbour Bakery Station Market Garden Coffee Ticket Museum Bridge Open")
CHINESE = re.findall("..", "今天天气我们学习中文图书火车欢迎光临北京上海时间工作朋友电话银行医院")


def sign(chance: random.Random) -> Sample:
    """A sign in perspective, on a real photograph."""
    scene = Image.fromarray(chance.choice([data.coffee, data.chelsea, data.astronaut])()).resize(
        (1400, 1000)
    )
    board = Image.new("RGBA", scene.size)
    paper, ink = chance.choice([("white", "black"), ("navy", "white"), ("gold", "maroon")])
    draw = ImageDraw.Draw(board)
    draw.rectangle((300, 220, 1100, 760), paper)
    lines = [" ".join(chance.sample(WORDS, 2)) + f" {chance.randint(2, 99)}" for _ in range(5)]
    for row, line in enumerate(lines):
        draw.text((340, 250 + row * 100), line, ink, font("sans", chance.randint(36, 60)))
    skew = [chance.uniform(-0.15, 0.15) for _ in range(2)]
    tilt = [chance.uniform(-2e-4, 2e-4) for _ in range(2)]
    board = board.transform(
        board.size,
        Image.Transform.PERSPECTIVE,
        (1, skew[0], 0, skew[1], 1, 0, *tilt),
        Image.Resampling.BICUBIC,
    )
    scene.paste(board, mask=board)
    return as_photographed(scene, chance), lines


def receipt(chance: random.Random) -> Sample:
    image = Image.new("RGB", (520, 1100), "ivory")
    draw = ImageDraw.Draw(image)
    lines = []
    for row in range(28):
        item = f"{chance.choice(WORDS).upper()}#{chance.randint(10, 99)}"
        price = f"{chance.uniform(1, 99):.2f}"
        draw.text((30, 40 + row * 36), item, "#444", font("mono", 21))
        draw.text((490, 40 + row * 36), price, "#444", font("mono", 21), anchor="ra")
        lines += [item, price]
    return as_photographed(
        image.rotate(chance.uniform(-2, 2), Image.Resampling.BICUBIC, fillcolor="ivory"), chance
    ), lines


def chinese(chance: random.Random) -> Sample:
    image = Image.new("RGB", (900, 1000), "white")
    lines = ["".join(chance.sample(CHINESE, chance.randint(2, 9))) for _ in range(16)]
    for row, line in enumerate(lines):
        ImageDraw.Draw(image).text(
            (40, 30 + row * 58), line, "black", font("cjk", chance.randint(18, 34))
        )
    return as_photographed(image, chance), lines


def vertical(chance: random.Random) -> Sample:
    """Columns of upright characters, from the right."""
    image = Image.new("RGB", (900, 800), "white")
    lines = ["".join(chance.sample(CHINESE, chance.randint(3, 7))) for _ in range(9)]
    for column, line in enumerate(lines):
        for row, character in enumerate(line):
            ImageDraw.Draw(image).text(
                (800 - column * 90, 40 + row * 38), character, "black", font("cjk", 36)
            )
    return as_photographed(image, chance), lines


def sideways(chance: random.Random) -> Sample:
    image, lines = chance.choice([receipt, chinese])(chance)
    return image.rotate(chance.choice([90, 270]), expand=True), lines


KINDS: dict[str, Callable[[random.Random], Sample]] = {
    "signs on photographs": sign,
    "receipts": receipt,
    "Chinese": chinese,
    "vertical Chinese": vertical,
    "pages on their side": sideways,
}
