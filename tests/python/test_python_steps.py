"""Steps that are written in Python, and through them the hooks of pipeline_step_t."""

import ctypes
import gc
import itertools
import signal
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from graphs import DEVICE
from onnx import TensorProto, helper, save

import tarn
from tarn import _library, _steps, _structs

PHOTO = np.random.default_rng(0).integers(0, 256, (16, 24, 3), np.uint8)
TILES = "tiles: {op: tile, from: photo, height: 8, width: 8}"
CORNERS = [(y, x) for y in (0, 8) for x in (0, 8, 16)]
_numbers = itertools.count()


@pytest.fixture
def op():
    """A registration lasts for the process, so each test has a name of its own."""
    return f"test.python{next(_numbers)}"


@pytest.fixture
def load(tmp_path, op):
    def load(*steps, outputs="{out: own}", inputs="{photo: image}", models="{}"):
        lines = ["version: 1", f"inputs: {inputs}", f"models: {models}", f"outputs: {outputs}"]
        lines += ["steps:", *(f"  {step.replace('OP', op)}" for step in steps)]
        (tmp_path / "own.yaml").write_text("\n".join(lines))
        return tarn.Pipeline(tmp_path / "own.yaml", DEVICE)

    return load


def on_images(op, outputs=None, **options):
    return tarn.step(op, inputs={"image": "image"}, outputs=outputs or {"y": "number"}, **options)


def test_every_kind_of_value_passes_from_one_step_to_the_next(op, load):
    kinds = {"n": "number", "t": "text", "q": "quad", "p": "points", "x": "int16"}

    @on_images(op, kinds)
    def make(image):
        return image.sum(), "naïve 日本", (1, 2, 5, 7), [[1.5, 2]], image[::2, ::-3, 0]

    seen = {}

    @tarn.step(op + "b", inputs=kinds, outputs={"first": "text", "second": "number"})
    def take(n, t, q, p, x):
        seen.update(n=n, q=q, p=p, x=x)
        return {"first": t}

    steps = ["a: {op: OP, from: photo}", "b: {op: OPb, from: {n: a, t: a, q: a, p: a, x: a}}"]
    pipeline = load(*steps, outputs="{first: b.first, second: b.second}")
    assert pipeline.run(photo=PHOTO) == {"first": "naïve 日本", "second": None}
    assert seen["n"] == PHOTO.sum()
    assert seen["q"].tolist() == [[1, 2], [5, 2], [5, 7], [1, 7]]
    assert seen["p"].tolist() == [[1.5, 2]]
    assert seen["x"].dtype == np.int16
    assert np.array_equal(seen["x"], PHOTO[::2, ::-3, 0])


@pytest.mark.parametrize("dtype", _structs.DTYPES, ids=str)
def test_tensors_of_any_type_and_shape_come_back(op, load, dtype):
    given = []
    on_images(op, {"y": dtype})(lambda image: given[-1])
    tarn.step(op + "b", inputs={"x": dtype.type}, outputs={"y": dtype.name})(lambda x: x)
    pipeline = load("a: {op: OP, from: photo}", "own: {op: OPb, from: a}")
    for shape in [(), (0, 3), (2, 1, 3)]:
        given.append(np.arange(np.prod(shape)).reshape(shape).astype(dtype).T)
        got = pipeline.run(photo=PHOTO, arrays=True)["out"]
        assert (got.dtype, got.shape, got.tolist()) == (dtype, shape[::-1], given[-1].tolist())


def test_arrays_belong_to_the_step(op, load):
    kept = []

    @tarn.step(op, inputs={"x": "float32"}, outputs={"y": "float32"})
    def keep(x):
        kept.append(x)
        x += 1
        return x

    pipeline = load("own: {op: OP, from: x}", inputs="{x: {type: float32, shape: [3]}}")
    x = np.zeros(3, np.float32)
    assert pipeline.run(x=x)["out"] == [1, 1, 1]
    pipeline.run(x=x + 5)
    pipeline.close()
    tarn.trim_pool(DEVICE)
    assert [x.tolist(), *(array.tolist() for array in kept)] == [[0] * 3, [1] * 3, [6] * 3]


def test_parameters_are_settings(op, load):
    @on_images(op, {"y": "text"})
    def show(image, count: "int", gain=0.5, *, loud=False, word="a", note: str | None = None):
        return repr((count, gain, loud, word, note))

    pipeline = load("own: {op: OP, from: photo, count: 3, loud: yes}")
    assert pipeline.run(photo=PHOTO)["out"] == "(3, 0.5, True, 'a', None)"
    changed = pipeline.run(photo=PHOTO, overrides={"own.gain": 2, "own.note": "b"})
    assert changed["out"] == "(3, 2.0, True, 'a', 'b')"
    with pytest.raises(tarn.BadConfigError, match="needs 'count'"):
        load("own: {op: OP, from: photo}")
    with pytest.raises(tarn.BadConfigError, match="did you mean 'gain'"):
        load("own: {op: OP, from: photo, count: 1, gian: 1}")


def test_each_step_has_a_state_until_its_config_is_replaced(op, load, tmp_path):
    alive = weakref.WeakSet()

    @on_images(op, {"y": "text"})
    class Greeter:
        def __init__(self, words: Path, times=1):
            self.text = words.read_text() * times
            alive.add(self)

        def __call__(self, image, words: Path, end="."):
            assert words.is_absolute()
            return self.text + end

    (tmp_path / "words.txt").write_text("ab")
    steps = [f"{name}: {{op: OP, from: photo, words: words.txt, times: 2}}" for name in "xy"]
    pipeline = load(*steps, outputs="{x: x, y: y}")
    assert pipeline.run(photo=PHOTO, overrides={"y.end": "!"}) == {"x": "abab.", "y": "abab!"}
    for name, value in [("x.times", 3), ("x.words", "own.yaml")]:
        with pytest.raises(tarn.BadInputError, match=f"'{name}' cannot change for one request"):
            pipeline.run(photo=PHOTO, overrides={name: value})
    (tmp_path / "words.txt").write_text("c")
    pipeline.reload()
    assert (pipeline.run(photo=PHOTO)["x"], len(alive)) == ("cc.", 2)

    (tmp_path / "words.txt").write_bytes(b"\xff")
    with pytest.raises(tarn.BadConfigError, match=r"own.yaml:6:6: step 'x': UnicodeDecodeError"):
        pipeline.reload()
    assert pipeline.run(photo=PHOTO)["x"] == "cc."
    pipeline.close()
    gc.collect()
    assert not alive

    (tmp_path / "words.txt").write_text("d")
    with pytest.raises(tarn.BadConfigError, match=r"own.yaml:7:\d+: there is no 'lost.txt'"):
        load(steps[0], "own: {op: OP, from: photo, words: lost.txt}")
    assert not alive


@pytest.fixture
def models(tmp_path):
    """Of a model that takes rows of four numbers."""
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 4]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "negate", [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    save(model, tmp_path / "negate.onnx")
    return "{negate: {path: negate.onnx}}"


def test_a_model_is_checked_and_warmed_by_the_declared_shape(op, load, models):
    @tarn.step(op, inputs={"x": "float32"}, outputs={"y": "float32"})
    class Head:
        def shapes(self, x, width):
            return {"y": (x[0], width)}

        def __call__(self, x, width=4, flat=False):
            return x[0] if flat else x[:, :width]

    def load_with(width, shape="[-1, 9]"):
        steps = [f"head: {{op: OP, from: x, width: {width}}}", "own: {model: negate, from: head}"]
        return load(*steps, inputs=f"{{x: {{type: float32, shape: {shape}}}}}", models=models)

    with pytest.raises(tarn.BadConfigError, match=r"cannot run model 'negate' on 'head'.*1x5"):
        load_with(5)
    pipeline, x = load_with(4), np.ones((2, 9), np.float32)
    assert pipeline.describe()["steps"]["own"]["tensors"][0]["example_shape"] == [1, 4]
    assert pipeline.run(x=x)["out"] == [[-1] * 4] * 2
    with pytest.raises(tarn.BadConfigError, match="makes 'y' 9, but declared it as 1x4"):
        pipeline.run(x=x, overrides={"head.flat": True})
    with pytest.raises(tarn.BadInputError, match="2x5"):
        load_with(5, "[-1, -1]").run(x=x)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"y": (-1, 4)}, "give a usual one"),
        ({"z": (1,)}, "no output 'z'"),
        (lambda other: {}, "'other', which is no input or setting"),
        (lambda: (1, 4), "must give a dict"),
    ],
)
def test_a_wrong_declaration_fails_the_load(op, load, shapes, message):
    on_images(op, {"y": "float32"}, shapes=shapes)(lambda image: None)
    with pytest.raises(tarn.BadConfigError, match=f"own.yaml:6:8: step 'own'.*{message}"):
        load("own: {op: OP, from: photo}")


def test_a_batch_gives_each_item_its_own_answer(op, load):
    sizes = []

    @on_images(op, {"y": "float32"}, max_batch=4)
    def means(image):
        sizes.append(len(image))
        return np.stack(image).mean(axis=(1, 2))

    got = load(TILES, "own: {op: OP, from: tiles.image}").run(photo=PHOTO)["out"]
    expected = [PHOTO[y : y + 8, x : x + 8].mean(axis=(0, 1)) for y, x in CORNERS]
    np.testing.assert_allclose(got, expected, rtol=1e-6)
    assert sizes == [4, 2]


@pytest.mark.parametrize("max_batch", [None, 4])
def test_a_set_is_found_in_the_photos_own_pixels(op, load, max_batch):
    def find(image, item=None):
        for y, x in np.argwhere(image[..., 0] > 250):
            box = np.array([x, y, x + 1, y + 1]) / 8
            yield tarn.locate("image", box, item=item), image[y, x]

    outputs = {"quad": "quad", "rgb": "uint8"}
    if max_batch:
        decorate = on_images(op, outputs, makes_set=True, max_batch=max_batch)
        decorate(lambda image: [find(each, item) for item, each in enumerate(image)])
    else:
        on_images(op, outputs)(lambda image: (yield from find(image)))
    fields = "{out: {fields: {quad: own.quad, rgb: own.rgb}}}"
    found = load(TILES, "own: {op: OP, from: tiles.image}", outputs=fields).run(photo=PHOTO)["out"]
    got = sorted((*item["quad"][0][::-1], *item["quad"][2][::-1], *item["rgb"]) for item in found)
    expected = [(y, x, y + 1, x + 1, *PHOTO[y, x]) for y, x in np.argwhere(PHOTO[..., 0] > 250)]
    assert len(expected) > 3
    np.testing.assert_allclose(got, expected, atol=1e-6)


def test_an_exception_fails_only_its_request(op, load):
    @on_images(op)
    def divide(image, by=1):
        return 6 // by

    pipeline = load("own: {op: OP, from: photo}")

    def attempt(by):
        try:
            return pipeline.run(photo=PHOTO, overrides={"own.by": by})["out"]
        except tarn.BadInputError as error:
            return str(error), type(error.__cause__)

    failure = "step 'own': ZeroDivisionError: integer division or modulo by zero", ZeroDivisionError
    assert [attempt(0), attempt(2)] == [failure, 3]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(attempt, [0, 1, 2, 3] * 25)) == [failure, 6, 3, 2] * 25


@pytest.mark.parametrize(
    ("outputs", "options", "answer", "message"),
    [
        ({"y": "number"}, {}, "3", "'y' takes one number, not str"),
        ({"y": "number"}, {}, np.ones(2), "'y' takes one number, not ndarray"),
        ({"y": "text"}, {}, 3, "'y' takes a str, not int"),
        ({"y": "text"}, {}, "a\0b", "null character"),
        ({"y": "quad"}, {}, [1, 2, 3], r"4 x 2 corners.*\(3,\)"),
        ({"y": "quad"}, {}, [1, 2, 3, np.nan], "four finite points"),
        ({"y": "points"}, {}, [1, 2], "N x 2 points"),
        ({"y": "uint8"}, {}, [256], "uint8, which cannot hold"),
        ({"y": "int32"}, {}, [0.5], "int32, which cannot hold"),
        ({"y": "float32"}, {}, ["a"], "takes an array of float32"),
        ({"y": "number"}, {}, {"z": 1}, "no output 'z'; there are y"),
        ({"y": "number", "z": "number"}, {}, 1, "a dict or a tuple of y, z"),
        ({"y": "number"}, {"makes_set": True}, {"y": 1}, "a list of the items"),
        ({"y": "number"}, {"max_batch": 2}, [1, 2], "2 answers for 1 items"),
    ],
)
def test_a_wrong_answer_is_explained(op, load, outputs, options, answer, message):
    on_images(op, outputs, **options)(lambda image: answer)
    with pytest.raises(tarn.TarnError, match=f"step 'own'.*{message}"):
        load("own: {op: OP, from: photo}", outputs="{out: own.y}").run(photo=PHOTO)


def test_a_wrong_definition_is_explained(op):
    async def later(image): ...

    for code, message in [
        (lambda picture: 0, "no parameter for its input 'image'"),
        (lambda image, mask: 0, "'mask' is not among the inputs"),
        (lambda image, sizes=(1, 2): 0, "'sizes' is not among the inputs"),
        (later, "cannot be async"),
        (type("Idle", (), {}), "needs a __call__"),
    ]:
        with pytest.raises(TypeError, match=message):
            on_images(op)(code)
    with pytest.raises(TypeError, match="'y' cannot be 'tensor'; the choices are number,.*float32"):
        on_images(op, {"y": "tensor"})(lambda image: 0)
    with pytest.raises(tarn.BadInputError, match="'crop': that name is taken"):
        on_images("crop")(lambda image: 0)
    with pytest.raises(RuntimeError, match="only within a step"):
        tarn.locate("image", [0, 0])


def test_a_step_cannot_run_a_pipeline(op, load):
    """The step stays registered and refers to the pipeline, which must therefore be closed."""
    on_images(op)(lambda image: pipeline.run(photo=image)["out"])
    pipeline = load("own: {op: OP, from: photo}")
    with pipeline, pytest.raises(tarn.BadInputError, match="a step cannot use Tarn"):
        pipeline.run(photo=PHOTO)


def test_a_step_that_is_defined_again_serves_later_loads(op, load, recwarn):
    on_images(op)(lambda image: 0)
    on_images(op)(lambda image: 1)
    assert not recwarn
    first = load("own: {op: OP, from: photo}")
    with pytest.warns(UserWarning, match="reload"):
        on_images(op, {"word": "text"})(lambda image, word="two": word)
    assert first.run(photo=PHOTO)["out"] == 1
    assert load("own: {op: OP, from: photo}").run(photo=PHOTO)["out"] == "two"
    first.reload()
    assert first.run(photo=PHOTO)["out"] == "two"


@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit])
def test_an_interrupt_in_a_step_ends_the_request_and_is_raised(op, load, kind):
    calls = []

    @on_images(op)
    def stop(image):
        calls.append(1)
        if len(calls) == 2:
            raise kind
        return 1

    pipeline = load(TILES, "own: {op: OP, from: tiles.image}")
    with pytest.raises(kind):
        pipeline.run(photo=PHOTO)
    assert len(calls) == 2
    assert pipeline.run(photo=PHOTO)["out"] == [1] * 6


@pytest.mark.filterwarnings("error")
def test_a_ctrl_c_before_the_step_is_not_swallowed(op, load):
    """The first step sends the signal and runs no bytecode, so Python has yet to act on it when the
    second is entered."""
    interrupt = ctypes.CFUNCTYPE(ctypes.c_int)(
        partial(getattr(ctypes.CDLL(None), "raise"), signal.SIGINT)
    )
    struct = _structs.Step(
        name=f"{op}c".encode(),
        inputs=_steps._c_ports({"image": "image"}),
        input_count=1,
        outputs=_steps._c_ports({"y": "number"}),
        output_count=1,
        run=ctypes.cast(interrupt, ctypes.c_void_p),
    )
    _library.check(_library.library.pipeline_register_step, ctypes.byref(struct))
    calls = []
    on_images(op)(lambda image: calls.append(1))
    steps = ["first: {op: OPc, from: photo}", "own: {op: OP, from: photo}"]
    pipeline = load(*steps, outputs="{first: first, out: own}")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            pipeline.run(photo=PHOTO)
    finally:
        signal.signal(signal.SIGINT, before)
    assert not calls
    assert pipeline.run(photo=PHOTO, outputs=["out"]) == {"out": None}
    assert calls


def test_a_program_exits_while_its_steps_are_running(tmp_path):
    (tmp_path / "own.yaml").write_text(
        "{version: 1, inputs: {a: image}, steps: {b: {op: own, from: a}}, outputs: {b: b}}"
    )
    program = f"""
import threading, numpy, tarn
running = threading.Event()
tarn.step("own", inputs={{"a": "image"}}, outputs={{"b": "number"}})(lambda a: running.set())
pipeline = tarn.Pipeline({str(tmp_path / "own.yaml")!r}, {DEVICE!r})
def work():
    while True:
        pipeline.run(a=numpy.zeros((8, 8, 3), "uint8"))
threading.Thread(target=work, daemon=True).start()
running.wait()
"""
    path = f"import sys; sys.path = {sys.path!r}"
    ended = subprocess.run([sys.executable, "-c", path + program], capture_output=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (0, b"")
