"""Each stated limit, through `tarn` in a process with little memory and processor time. Past a
limit comes a refusal that names it; what users bring is within it."""

import io
import json
import os
import resource
import struct
import subprocess
import zlib

import numpy as np
import onnx
import pytest
from graphs import Graph
from PIL import Image
from test_command_inputs import echo, npy, tensor

from bench.paths import COMMAND

MIB = 1 << 20
SECONDS = 10  # Of the processor, so a busy machine changes nothing.


def capped(*arguments, mebibytes=200):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (mebibytes * MIB,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS,) * 2)

    command = [COMMAND, *arguments] + ["--device=cpu"] * (arguments[0] != "inspect")
    threads = {"TARN_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    finished = subprocess.run(
        command, capture_output=True, text=True, preexec_fn=cap, env=os.environ | threads
    )
    assert finished.returncode in (0, 1, 2), finished.stderr
    return finished.returncode, finished.stdout + finished.stderr


def assert_refused(message, *arguments, **caps):
    status, said = capped(*arguments, **caps)
    assert status and message in said, said[:1000]


def written(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def hollow(path, size):
    with path.open("wb") as file:
        file.truncate(size)
    return path


def config(folder, steps, output, inputs=None, **more):
    inputs = inputs or {"x": tensor("float32", 2)}
    whole = {"version": 1, "inputs": inputs, "steps": steps, "outputs": {"out": output}, **more}
    return written(folder / "config.yaml", json.dumps(whole))


def scales(count):
    return {
        f"s{i}": {"op": "scale", "from": f"s{i + 1}" if i + 1 < count else "x"}
        for i in range(count)
    }


def keys(count, start="k"):
    return "{" + ", ".join(f"{start}{i}: 0" for i in range(count)) + "}"


def laughs(pair):
    return "a0: &a0 {x: 0}\n" + "".join(
        f"a{i}: &a{i} {pair.replace('A', f'*a{i - 1}')}\n" for i in range(1, 30)
    )


CONFIGS = {
    "size": (lambda: "#" * (MIB + 1), "the limit is 1 MiB"),
    "brackets": (lambda: "[" * (MIB - 1), "nest 32 deep"),
    "indents": (lambda: "".join(" " * i + "a:\n" for i in range(1400)), "nest 32 deep"),
    "aliases": (lambda: laughs("[A, A]"), "passes 500000 values"),
    "nested aliases": (lambda: laughs("[[A]]"), "or 32 levels"),
    "merges": (lambda: f"a: &a {keys(1024)}\nb: {{<<: [{'*a, ' * 100000}]}}", "passes 500000"),
    "keys": (lambda: keys(80000), "at most 1024 keys"),
    "anchors": (lambda: "[" + "&a 0, " * 100000 + "]", "at most 1024 anchors"),
    "values": (lambda: "[" + "0," * 500001 + "]", "passes 500000 values"),
}


@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_past_a_limit(tmp_path, name):
    text, message = CONFIGS[name]
    assert_refused(message, "check", written(tmp_path / "config.yaml", text()))


def test_steps_and_inputs(tmp_path):
    assert capped("check", config(tmp_path, scales(256), "s0"))[0] == 0
    assert_refused("at most 256 steps", "check", config(tmp_path, scales(257), "s0"))
    inputs = {f"x{i}": "image" for i in range(1025)}
    assert_refused("at most 1024 keys", "check", config(tmp_path, {}, "x0", inputs))


def test_lists_and_galleries(tmp_path):
    classify = {"s": {"op": "classify", "from": "x", "labels": "labels.txt"}}
    written(tmp_path / "labels.txt", "".join(f"token {i}\n" for i in range(300000)))
    assert capped("check", config(tmp_path, classify, "s.label"))[0] == 0
    hollow(tmp_path / "labels.txt", 1 << 34)
    assert_refused("the limit is 16 MiB", "check", tmp_path / "config.yaml")
    match = {"s": {"op": "match", "from": "x", "threshold": 0, "gallery": "labels.txt"}}
    assert_refused("the limit is 2 GiB", "check", config(tmp_path, match, "s.id"))


def png(width, height):
    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0)
    rows = zlib.compress(bytes((1 + (width + 7) // 8) * height))
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + rows) + chunk(b"IEND")


def jpeg(side=8, more_scans=0):
    file = io.BytesIO()
    Image.new("L", (8, 8)).save(file, "JPEG", progressive=True)
    content = file.getvalue()[:-2]
    size, scan = content.index(b"\xff\xc2") + 5, content[content.rindex(b"\xff\xda") :]
    sides = struct.pack(">HH", side, side)
    return content[:size] + sides + content[size + 4 :] + scan * more_scans + b"\xff\xd9"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: png(16385, 16384), "from 1 to 268435456 pixels"),
        (lambda: png(MIB + 1, 1), "at most 1048576 to a side"),
        (lambda: jpeg(side=65000), "from 1 to 268435456 pixels"),
        (lambda: jpeg(more_scans=10000), "the limit of 256 scans"),
    ],
)
def test_an_image_past_a_limit(tmp_path, make, message):
    assert_refused(message, "run", echo(tmp_path, x="image"), written(tmp_path / "a.png", make()))


def test_a_photograph_of_48_megapixels_is_read(tmp_path):
    photo = written(tmp_path / "a.png", png(8000, 6000))
    assert "[8000.0, 6000.0]" in capped("run", echo(tmp_path, x="image"), photo, mebibytes=600)[1]


def test_items(tmp_path):
    count = {"n": {"op": "reduce", "from": "x.index", "by": "count"}}
    counter = config(tmp_path, count, "n", {"x": "boxes"})
    boxes = written(tmp_path / "a.npy", npy(np.zeros((100000, 4), np.uint8)))
    assert '"out": 100000' in capped("run", counter, boxes)[1]
    written(boxes, npy(np.zeros((100001, 4), np.uint8)))
    assert_refused("the limit is 100000", "run", counter, boxes)
    steps = {
        "a": {"op": "tile", "from": "x", "height": 200, "width": 200},
        "b": {"op": "tile", "from": "a", "height": 1, "width": 1},
    }
    tiler = config(tmp_path, steps, "b.row", {"x": "image"})
    page = written(tmp_path / "a.png", png(2000, 2000))
    assert_refused("the limit of 100000 items", "run", tiler, page)


def field(number, content):
    length = [len(content) >> shift & 127 | 128 for shift in (0, 7, 14, 21)]
    return bytes([number << 3 | 2, *length, 0]) + content


def nested_branches(depth):
    graph = b""
    for _ in range(depth):
        graph = field(1, field(2, b"y") + field(4, b"If") + field(5, field(6, graph)))
    return field(8, b"\x10\x0d") + field(7, graph + field(12, field(1, b"y")))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: field(7, b"\x0a\x00" * 5000000), "the limit of 1000000 nodes"),
        (lambda: field(7, field(1, b"\x2a\x00" * 16000001)), "the limit of 16000000 names"),
        (lambda: nested_branches(5000), "nest past the limit of 32 levels"),
        (lambda: None, "the limit is 2 GiB"),
    ],
)
def test_a_model_file_past_a_limit(tmp_path, make, message):
    path = tmp_path / "m.onnx"
    written(path, content) if (content := make()) else hollow(path, 1 << 34)
    assert_refused(message, "check", config(tmp_path, {}, "x", models={"m": "m.onnx"}))


def one_model(g, output, shape):
    g.save(output)
    inputs = {"x": {"type": "float32", "shape": shape}}
    steps = {"y": {"model": "m", "from": "x"}}
    return config(g.path.parent, steps, "y", inputs, models={"m": g.path.name})


def test_a_model_of_fifty_thousand_nodes_is_planned(tmp_path):
    g = Graph(tmp_path)
    x = g.input(1)
    for _ in range(50000):
        x = g.Neg(x)
    given = written(tmp_path / "a.npy", npy(np.float32([3])))
    assert '"out": [3.0]' in capped("run", one_model(g, x, [1]), given, mebibytes=400)[1]


def test_a_tensor_past_a_limit(tmp_path):
    g = Graph(tmp_path)
    x = g.input(1)
    assert_refused("2147483648", "check", one_model(g, g.Neg(g.Expand(x, [1 << 31])), [1]))
    assert_refused("the limit is 8", "check", one_model(g, g.Reshape(x, [1] * 9), [1]))
    g.constants.append(onnx.TensorProto(name="w", data_type=1, dims=[1 << 16] * 2))
    assert_refused("2^31 elements", "check", one_model(g, g.Add(x, "w"), [1]))
    header = npy(np.float32([[1]])).replace(b"(1, 1), }" + b" " * 8, b"(65536, 65536), }")
    given = written(tmp_path / "a.npy", header)
    assert_refused("2^31 elements", "run", echo(tmp_path, x=tensor("float32", 2)), given)


def test_an_empty_input_of_many_rows(tmp_path):
    rows = [written(tmp_path / f"{n}.npy", npy(np.zeros((n, 0), "f4"))) for n in (2, 1 << 30)]
    said = capped("run", echo(tmp_path, x=tensor("float32", 2)), *rows)[1]
    assert '"x_out": [[], []]' in said and "may have at most 100000 rows" in said


def test_a_model_too_large_to_plan(tmp_path):
    """Each tap of a window in three dimensions takes a launch."""
    g = Graph(tmp_path)
    y = g.input(1, 1, 1, 1, 1)
    for _ in range(70):
        y = g.Conv(y, g.weights(1, 1, 16, 16, 16), auto_pad="SAME_UPPER")
    large = one_model(g, y, [1, 1, 16, 16, 16])
    assert_refused("the limit of 262144 launches", "check", large, mebibytes=800)


@pytest.mark.parametrize(
    ("shape", "build"),
    [
        ([1 << 30, 0, 1], lambda g, x: g.LSTM(x, *g.weights(2, 1, 4, 1), hidden_size=1)),
        ([0, 1, 1, 1, 1 << 30], lambda g, x: g.AveragePool(x, kernel_shape=[1, 1, 2])),
    ],
)
def test_a_long_axis_of_an_empty_tensor_costs_nothing(tmp_path, shape, build):
    g = Graph(tmp_path)
    y = build(g, g.Reshape(g.input(1, 1), shape, allowzero=1))
    given = written(tmp_path / "a.npy", npy(np.zeros((0, 1), np.float32)))
    assert '"out": []' in capped("run", one_model(g, y, ["any", "any"]), given)[1]


def test_constants_are_folded_only_so_far(tmp_path):
    """Folded, they would take 25 GiB."""
    g = Graph(tmp_path)
    byte = onnx.helper.make_tensor("", onnx.TensorProto.UINT8, [1], [1])
    g.save(g.Sum(*(g.ConstantOfShape([1 << 26], value=byte) for _ in range(400))))
    assert capped("inspect", g.path)[0] == 0
