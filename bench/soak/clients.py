"""The service scenario's three pipelines. Each makes its own requests, knows their right answers,
and can be changed under traffic."""

import io
import math
import random
from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from bench import synthetic
from bench.arrays import Array, relative_error
from bench.ocr import squeezed, texts_of
from bench.paths import MODELS
from bench.soak.setting import PLAIN_TEXT, Setting, load_rgb, second_version
from tarn import Pipeline


class WrongAnswerError(Exception):
    pass


def expect(holds: object, what: str) -> None:
    if not holds:
        raise WrongAnswerError(what)


def log_uniform(chance: random.Random, low: int, high: int) -> int:
    return round(math.exp(chance.uniform(math.log(low), math.log(high))))


def encoded(rgb: Array, kind: str) -> bytes:
    file = io.BytesIO()
    Image.fromarray(rgb).save(file, kind, quality=95, compress_level=1)
    return file.getvalue()


class Client(ABC):
    pipeline: Pipeline
    model: str

    @abstractmethod
    def ask(self, chance: random.Random, timeout: float | None = None) -> None:
        """Sends one good request. Raises WrongAnswerError, or what the pipeline does."""

    @abstractmethod
    def swap(self, version: int) -> None:
        """Replaces `model` with its version 0 or 1."""


class Reader(Client):
    """PP-OCRv4, on up to three lines that lie anywhere on a page of any size."""

    model = "recognizer"

    def __init__(self, setting: Setting) -> None:
        self.pipeline = Pipeline(setting.light_config(), setting.device)
        self.versions = [MODELS / "ppocr-v4/rec.onnx", second_version(setting.folder)]
        self.text = load_rgb("awkward/plain.png")
        # The networks are not perfect, so each page's right answer is the one that it gets alone.
        pages = [self.draw(random.Random(seed)) for seed in range(setting.count(48, 4))]
        self.cases = [(page, self.read(page)) for page in pages]
        true = sum(lines == PLAIN_TEXT[: len(lines)] and bool(lines) for _, lines in self.cases)
        setting.require(true >= 0.9 * len(pages), f"alone, {true} of {len(pages)} pages read true")

    def draw(self, chance: random.Random) -> Array | bytes:
        text = self.text[: chance.choice([70, 130, 200])]
        height, width = text.shape[:2]
        down, across = chance.randrange(160), chance.randrange(160)
        top, left = chance.randint(0, down), chance.randint(0, across)
        page = np.full((height + down, width + across, 3), 255, np.uint8)
        page[top : top + height, left : left + width] = text
        kind = chance.choice([None, "JPEG", "PNG"])
        return encoded(page, kind) if kind else page

    def read(self, page: Array | bytes, timeout: float | None = None) -> list[str]:
        return squeezed(texts_of(self.pipeline.run(page=page, timeout=timeout)))

    def ask(self, chance: random.Random, timeout: float | None = None) -> None:
        page, expected = chance.choice(self.cases)
        got = self.read(page, timeout)
        expect(got == expected, f"{got} for {expected}")

    def swap(self, version: int) -> None:
        self.pipeline.swap_model(self.model, self.versions[version])


PAINTER_CONFIG = """version: 1
inputs: {page: image}
models: {finder: finder.onnx, painter: painter0.onnx}
steps:
  page_in: {op: to_tensor, from: page}
  map: {model: finder, from: page_in}
  boxes: {op: db_boxes, from: map, unclip: 0}
  patch: {op: crop, from: {image: page, region: boxes.quad}}
  patch_in: {op: to_tensor, from: patch, height: 16, width_step: 8}
  means: {model: painter, from: patch_in}
  color: {op: classify, from: means, labels: painter0.txt}
outputs:
  found: {fields: {color: color.label, quad: boxes.quad}}
"""


def write_network(path: Path, nodes: list[onnx.NodeProto], **weights: Array) -> None:
    graph = helper.make_graph(
        nodes,
        path.stem,
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, 3, None, None])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(values, name) for name, values in weights.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


class Painter(Client):
    """Names the colours of 0 to 500 patches, on pictures whose sizes hardly ever recur. Its two
    versions list the colours in different orders, so a request that mixed them would be wrong."""

    model = "painter"
    COLORS = ("red", "green", "blue")
    CELL = 24

    def __init__(self, setting: Setting) -> None:
        self.folder = setting.folder
        node = helper.make_node
        write_network(self.folder / "finder.onnx", [node("ReduceMax", ["x"], ["y"], axes=[1])])
        for version, order in enumerate([[0, 1, 2], [1, 2, 0]]):
            write_network(
                self.folder / f"painter{version}.onnx",
                [node("Conv", ["x", "w"], ["a"]), node("GlobalAveragePool", ["a"], ["y"])],
                w=np.eye(3, dtype=np.float32)[order].reshape(3, 3, 1, 1),
            )
            labels = "\n".join(self.COLORS[channel] for channel in order)
            (self.folder / f"painter{version}.txt").write_text(labels)
        (self.folder / "painter.yaml").write_text(PAINTER_CONFIG)
        self.pipeline = Pipeline(self.folder / "painter.yaml", setting.device)

    def ask(self, chance: random.Random, timeout: float | None = None) -> None:
        height, width = log_uniform(chance, 8, 600), log_uniform(chance, 8, 1200)
        page = np.zeros((height, width, 3), np.uint8)
        columns = width // self.CELL
        cells = range(height // self.CELL * columns)
        expected = {}
        for cell in chance.sample(cells, min(len(cells), log_uniform(chance, 1, 501) - 1)):
            top, left = cell // columns * self.CELL + 4, cell % columns * self.CELL + 4
            channel = chance.randrange(3)
            page[top : top + 8, left : left + chance.randint(8, 16), channel] = 255
            expected[cell] = self.COLORS[channel]
        found = self.pipeline.run(page=page, timeout=timeout)["found"]
        got = {self.cell_of(patch["quad"][0], columns): patch["color"] for patch in found}
        expect(got == expected and len(found) == len(got), f"other patches on {width}x{height}")

    def cell_of(self, corner: list[float], columns: int) -> int:
        x, y = corner
        return int(y) // self.CELL * columns + int(x) // self.CELL

    def swap(self, version: int) -> None:
        path = self.folder / f"painter{version}.onnx"
        self.pipeline.swap_model(self.model, path, classes=path.with_suffix(".txt"))


DENSE_CONFIG = """version: 1
inputs: {rows: {type: float32, shape: [count, 256]}}
models: {first: dense0.onnx, second: dense2.onnx}
steps:
  middle: {model: first, from: rows}
  end: {model: second, from: middle}
outputs: {rows: end}
"""


class Dense(Client):
    """Two heavy models, which keep the pool evicting, checked against NumPy."""

    model = "first"
    MOST_ROWS = 32

    def __init__(self, setting: Setting, mebibytes: int) -> None:
        self.folder = setting.folder
        for seed in range(3):
            synthetic.write_model(self.folder / f"dense{seed}.onnx", mebibytes, seed)
        self.rows = synthetic.rows(self.MOST_ROWS)
        middles = [synthetic.expected_output(self.rows, mebibytes, seed) for seed in range(2)]
        self.answers = [synthetic.expected_output(middle, mebibytes, 2) for middle in middles]
        (self.folder / "dense.yaml").write_text(DENSE_CONFIG)
        self.pipeline = Pipeline(self.folder / "dense.yaml", setting.device)

    def ask(self, chance: random.Random, timeout: float | None = None) -> None:
        picked = chance.sample(range(self.MOST_ROWS), log_uniform(chance, 1, self.MOST_ROWS))
        got = np.asarray(self.pipeline.run(rows=self.rows[picked], timeout=timeout)["rows"])
        expect(got.shape == self.rows[picked].shape, f"{got.shape} for {len(picked)} rows")
        error = min(relative_error(got, answer[picked]) for answer in self.answers)
        expect(error < 1e-3, f"{len(picked)} rows are {error:.0e} from the nearer version's")

    def swap(self, version: int) -> None:
        self.pipeline.swap_model(self.model, self.folder / f"dense{version}.onnx")
