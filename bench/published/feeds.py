"""Inputs for the rows. Each function gives a list of cases, some of which differ in shape."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from numpy.random import Generator
from PIL import Image, ImageDraw

from bench.arrays import Array
from bench.published.sources import download
from bench.zoo.catalog import Feeds, picture, sentences

Cases = Callable[[Generator, Path], list[Feeds]]
MINILM = "Xenova/all-MiniLM-L6-v2"
TOKENIZER_SHA256 = "da0e79933b9ed51798a3ae27893d3c5f"
TOKEN_FIELDS = {
    "input_ids": "ids",
    "attention_mask": "attention_mask",
    "token_type_ids": "type_ids",
}


def floats(random: Generator, *shape: int) -> Array:
    return random.standard_normal(shape).astype(np.float32)


def declared(path: Path) -> dict[str, list[int]]:
    """The inputs' shapes, with 0 for a free axis."""
    graph = onnx.load(path, load_external_data=False).graph
    constants = {tensor.name for tensor in graph.initializer}
    return {
        port.name: [axis.dim_value for axis in port.type.tensor_type.shape.dim]
        for port in graph.input
        if port.name not in constants
    }


def noise(*free: int, scale: float = 1) -> Cases:
    """Floats in the declared shapes, whose free axes take these sizes in turn, and then 1."""

    def cases(random: Generator, path: Path) -> list[Feeds]:
        def one(shape: list[int]) -> Array:
            sizes = iter(free)
            return floats(random, *(size or next(sizes, 1) for size in shape)) * np.float32(scale)

        return [{name: one(shape) for name, shape in declared(path).items()} for _ in range(4)]

    return cases


def voice(random: Generator, rows: int, samples: int) -> Array:
    """A hum with many overtones, which a detector of speech does not dismiss at once."""
    times = np.arange(samples) / 16000
    pitch = random.uniform(110, 220, (rows, 1))
    overtones = sum(np.sin(2 * np.pi * k * pitch * times) / k for k in range(1, 20))
    return np.asarray(0.2 * overtones + 0.01 * floats(random, rows, samples), np.float32)


def speech_chunks(random: Generator, path: Path) -> list[Feeds]:
    """For every form of Silero's detector: both rates and two batches, as far as it takes them."""
    shapes = declared(path)
    fixed = bool(shapes["input"][0]) or shapes.get("h", [0])[0] == 1
    narrow_band = "sr" in shapes and "16k" not in path.name
    cases = []
    for rows, rate in [(1, 16000), (1 if fixed else 3, 8000 if narrow_band else 16000)]:
        samples = shapes["input"][1] or (576 if "state" in shapes else 1536) * rate // 16000
        feeds = {"input": voice(random, rows, samples), "sr": np.array(rate)}
        for name in sorted(shapes.keys() - feeds.keys()):
            feeds[name] = floats(random, *(size or rows for size in shapes[name])) / 10
        cases.append({name: feeds[name] for name in shapes})
    return cases


def recordings(random: Generator, _: Path) -> list[Feeds]:
    """Batches of speech, padded to the longest."""
    return [
        {
            "waveforms": voice(random, len(lengths), max(lengths)),
            "waveforms_lens": np.array(lengths),
        }
        for lengths in ([16000], [9000, 24000])
    ]


def tables(random: Generator, _: Path) -> list[Feeds]:
    def table(rows: int, columns: int) -> Array:
        image = Image.new("RGB", (488, 488), "white")
        draw, width, height = ImageDraw.Draw(image), 480 // columns, 36
        for row, column in np.ndindex(rows, columns):
            left, top = 4 + column * width, 4 + row * height
            draw.rectangle((left, top, left + width, top + height), outline="black")
            draw.text((left + 8, top + 8), str(random.integers(10**5)), "black", font_size=18)
        return ((np.asarray(image, np.float32) / 255 - 0.45) / 0.225).transpose(2, 0, 1)[None]

    return [{"x": np.ascontiguousarray(table(*size))} for size in [(3, 2), (9, 5)]]


def file_bytes(random: Generator, _: Path) -> list[Feeds]:
    return [{"bytes": random.integers(32, 127, (rows, 2048), np.int32)} for rows in (1, 3)]


def padded_sentences(random: Generator, path: Path) -> list[Feeds]:
    """Random tokens, and then English in padded batches. A quantised model needs many, since the
    error on a few is a matter of chance."""
    from tokenizers import Tokenizer

    vocabulary = path.with_name("minilm-tokenizer.json")
    if not vocabulary.exists():
        download(MINILM, "tokenizer.json", TOKENIZER_SHA256, vocabulary)
    tokenizer = Tokenizer.from_file(str(vocabulary))
    tokenizer.enable_padding()
    lines = Path(__file__).with_name("sentences.txt").read_text().splitlines()
    cases = [sentences(random, batch) for batch in (1, 3)]
    for first in range(0, len(lines), 4):
        batch = tokenizer.encode_batch(lines[first : first + 4])
        cases.append(
            {
                name: np.array([getattr(each, field) for each in batch])
                for name, field in TOKEN_FIELDS.items()
            }
        )
    return cases


def phonemes(random: Generator, _: Path) -> list[Feeds]:
    """For Piper, with its noise turned off."""
    return [
        {
            "input": random.integers(1, 120, (1, count)),
            "input_lengths": np.array([count]),
            "scales": np.array([0, 1, 0], np.float32),
        }
        for count in (23, 80)
    ]


def pictures(side: int, batches: tuple[int, ...] = (1, 1)) -> Cases:
    return lambda random, _: [
        {"image": np.stack([picture(random, side) for _ in range(batch)])} for batch in batches
    ]


def series(random: Generator, _: Path) -> list[Feeds]:
    return [{"x": floats(random, rows, steps, 32)} for rows, steps in [(1, 50), (3, 17)]]


def tokens_with_past(random: Generator, path: Path) -> list[Feeds]:
    """A prompt with no past, and then one more token."""

    def one(fresh: int, earlier: int) -> Feeds:
        past = {
            name: floats(random, 1, shape[1], earlier, shape[3])
            for name, shape in declared(path).items()
            if name != "ids"
        }
        return {"ids": random.integers(0, 500, (1, fresh)), **past}

    return [one(7, 0), one(1, 7)]
