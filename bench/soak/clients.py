"""The service scenario's pipelines. Each makes its own requests, knows their right answers,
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
from bench.soak.sending import Manner, send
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
    def ask(self, chance: random.Random, manner: Manner) -> None:
        """Sends one good request. Raises WrongAnswerError, or what the pipeline does."""

    @abstractmethod
    def swap(self, version: int) -> None:
        """Replaces `model` with its version 0 or 1."""


class Reader(Client):
    """PP-OCRv4, on up to three lines that lie anywhere on a page of any size. Its models have
    `batching`, and the text must be the same as alone."""

    model = "recognizer"

    def __init__(self, setting: Setting) -> None:
        self.pipeline = Pipeline(setting.light_config(), setting.device)
        self.versions = [MODELS / "ppocr-v4/rec.onnx", second_version(setting.folder)]
        self.text = load_rgb("awkward/plain.png")
        # The networks are not perfect, so each page's right answer is the one that it gets alone.
        pages = [self.draw(random.Random(seed)) for seed in range(setting.count(48, 4))]
        self.cases = [(page, self.read(page, Manner())) for page in pages]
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

    def read(self, page: Array | bytes, manner: Manner) -> list[str]:
        return squeezed(texts_of(send(self.pipeline, manner, "page", page, "image")))

    def ask(self, chance: random.Random, manner: Manner) -> None:
        page, expected = chance.choice(self.cases)
        got = self.read(page, manner)
        expect(got == expected, f"{got} for {expected}")

    def swap(self, version: int) -> None:
        self.pipeline.swap_model(self.model, self.versions[version])


PAINTER_CONFIG = """version: 1
inputs: {page: image}
models: {finder: finder.onnx, painter: {path: painter0.onnx, batching: true}}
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
    versions list the colours in different orders, so a request that mixed them would be wrong.
    Only the model that names the colours has `batching`."""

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

    def ask(self, chance: random.Random, manner: Manner) -> None:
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
        found = send(self.pipeline, manner, "page", page, "image")["found"]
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
models:
  first: {path: dense0.onnx, batching: BATCHING}
  second: {path: dense2.onnx, batching: BATCHING}
steps:
  middle: {model: first, from: rows}
  end: {model: second, from: middle}
outputs: {rows: end}
"""


class DenseModels:
    """Heavy models, which keep the pool evicting: two versions of a first, and a second. `answers`
    has NumPy's output for `rows` with each version."""

    MOST_ROWS = 32

    def __init__(self, folder: Path, mebibytes: int) -> None:
        for seed in range(3):
            synthetic.write_model(folder / f"dense{seed}.onnx", mebibytes, seed)
        self.rows = synthetic.rows(self.MOST_ROWS)
        middles = [synthetic.expected_output(self.rows, mebibytes, seed) for seed in range(2)]
        self.answers = [synthetic.expected_output(middle, mebibytes, 2) for middle in middles]

    def pick(self, chance: random.Random) -> list[int]:
        return chance.sample(range(self.MOST_ROWS), log_uniform(chance, 1, self.MOST_ROWS))


class Dense(Client):
    """The heavy models with `batching`, checked against NumPy. They wait a little for a batch, so
    that batches form however the threads are timed."""

    model = "first"
    batching = "{max_rows: 128, wait_ms: 10}"

    def __init__(self, setting: Setting, models: DenseModels) -> None:
        self.folder, self.models = setting.folder, models
        path = self.folder / f"{type(self).__name__}.yaml"
        path.write_text(DENSE_CONFIG.replace("BATCHING", self.batching))
        self.pipeline = Pipeline(path, setting.device)

    def answer(self, picked: list[int], manner: Manner) -> Array:
        rows = self.models.rows[picked]
        got: Array = send(self.pipeline, manner, "rows", rows, "tensor")["rows"]
        expect(got.shape == rows.shape, f"{got.shape} for {len(picked)} rows")
        error = min(relative_error(got, answer[picked]) for answer in self.models.answers)
        expect(error < 1e-3, f"{len(picked)} rows are {error:.0e} from the nearer version's")
        return got

    def ask(self, chance: random.Random, manner: Manner) -> None:
        self.answer(self.models.pick(chance), manner)

    def swap(self, version: int) -> None:
        self.pipeline.swap_model(self.model, self.folder / f"dense{version}.onnx")


class ExactDense(Dense):
    """The same loaded models without `batching`. So each answer must also be, bit for bit, what one
    of the versions gave alone."""

    batching = "false"

    def __init__(self, setting: Setting, models: DenseModels) -> None:
        super().__init__(setting, models)
        picks = [models.pick(random.Random(seed)) for seed in range(setting.count(32, 8))]
        self.cases: list[tuple[list[int], set[bytes]]] = [(picked, set()) for picked in picks]
        for version in (1, 0):
            self.swap(version)
            for picked, alone in self.cases:
                alone.add(self.answer(picked, Manner()).tobytes())

    def ask(self, chance: random.Random, manner: Manner) -> None:
        picked, alone = chance.choice(self.cases)
        got = self.answer(picked, manner)
        expect(got.tobytes() in alone, f"{len(picked)} rows differ in some bits from theirs alone")
