"""Writes the repository, seeds and dictionary of each of the server's fuzz targets."""

import base64
import gzip
import json
import re
import shutil
import struct
import sys
from pathlib import Path

import numpy as np
from conversation import GRPC, HTTP, pb

from bench.serving import wire
from bench.serving.toys import ADD_CONFIG, write, write_toys

PNG = Path("tests/data/tiny/sideways.png").read_bytes()
PIXELS = np.zeros((4, 4, 3), np.uint8)
MIXED = """mixed (int8[N] a, bool[N] b, double[N] c, int64[N] d, uint16[N] e)
  => (int8[N] v, bool[N] w, float16[N] x, int64[N] y, uint16[N] z) {
  v = Identity(a) w = Not(b) x = Cast<to = 10>(c) y = Identity(d) z = Identity(e)
}"""
MIXED_TYPES = {
    "a": ("INT8", "int"),
    "b": ("BOOL", "bool"),
    "c": ("FP64", "fp64"),
    "d": ("INT64", "int64"),
    "e": ("UINT16", "uint"),
}
RESHAPED = """max_batch_size: 4 input {name: "x" dims: [1] reshape {shape: []}}
output {name: "y" dims: 1 reshape {}}"""
BOXES = """
version: 1
inputs: {photo: image, regions: boxes}
steps: {part: {op: crop, from: {image: photo, region: regions.quad}}}
outputs: {parts: part}
"""


def http_seed(path, body=None, headers=None, fields=()):
    body = json.dumps(body).encode() if isinstance(body, dict) else body or b""
    length = (headers or {}).get(wire.JSON_LENGTH, "-")
    return "\n".join([path, length, "http://localhost:1", *fields, "", ""]).encode() + body


def http_seeds():
    yield from (http_seed(*request) for _, _, *request in HTTP.values())
    yield from map(
        http_seed, ["/status", "/status/picture", "/v2/models/stats", "/v2/models/scale/config"]
    )
    yield http_seed("/v2/repository/index", {"ready": True})
    yield http_seed(
        "/run/picture", PNG, fields=["tiles.overlap=1", "outputs=tiles,tensor", "timeout=9"]
    )
    yield http_seed("z/run/picture", gzip.compress(PNG))
    yield http_seed("/run/boxes", b"x", fields=["@photo=x", "priority=high"])
    yield http_seed("/v2/models/scale/infer", bytes(4), {wire.JSON_LENGTH: "0"})
    yield http_seed("/v2/models/scale/infer", *wire.http_body({"x": np.float32([[1], [2]])}))
    yield http_seed(
        "/v2/models/picture/infer", *wire.http_body({"photo": PNG}, **{"small.std": [1, 1, 1]})
    )
    yield http_seed(
        "/v2/models/boxes/infer",
        *wire.http_body({"photo": PIXELS, "regions": np.int64([[0, 0, 2, 2]])}),
    )
    photo = {
        "name": "photo",
        "datatype": "BYTES",
        "shape": [1],
        "data": [base64.b64encode(PNG).decode()],
    }
    yield http_seed("/v2/models/picture/infer", {"inputs": [photo]})
    inputs = [
        {"name": name, "datatype": kind, "shape": [2], "data": [0, 1]}
        for name, (kind, _) in MIXED_TYPES.items()
    ]
    yield http_seed("/v2/models/mixed/infer", {"inputs": inputs})


def grpc_seeds():
    calls = [(method, message.SerializeToString()) for _, method, message in GRPC.values()]
    calls += [(method, b"") for method in ("ServerMetadata", "RepositoryIndex", "ModelStatistics")]
    calls += [
        ("ModelConfig", wire.field(1, b"scale")),
        ("ModelInfer", wire.grpc_message("picture", {"photo": PNG})),
    ]
    inputs = [
        {"name": name, "datatype": kind, "shape": [2], "contents": {f"{field}_contents": [0, 1]}}
        for name, (kind, field) in MIXED_TYPES.items()
    ]
    parameters = {
        "priority": {"uint64_param": 1},
        "a.b": {"double_param": 1},
        "c": {"string_param": "d"},
    }
    mixed = pb.ModelInferRequest(
        model_name="mixed", inputs=inputs, parameters=parameters
    ).SerializeToString()
    for method, message in [*calls, ("ModelInfer", mixed)]:
        yield b"\xf1" + wire.grpc_call(1, method, wire.prefixed(message))
    squeezed = gzip.compress(mixed)
    messages = (
        wire.prefixed(mixed) + wire.prefixed(b"?") + struct.pack(">BI", 1, len(squeezed)) + squeezed
    )
    streaming = wire.grpc_call(1, "ModelStreamInfer", messages, ends=False)
    yield b"\x33" + streaming
    yield (
        b"\x40"
        + streaming
        + wire.grpc_call(3, "ServerLive", bytes(5))
        + wire.frame(3, 0, 1, bytes(4))
    )


def pbtxt_seeds():
    yield ADD_CONFIG.encode()
    yield RESHAPED.replace('"x"', '"A"').replace('"y"', '"SUM"').encode()
    yield b"""# A note
version_policy: <specific {versions: [1, 2]} latest {num_versions: 2}>; name: "a" '\\x41\\101\\n',
optimization {priority: PRIORITY_MAX} dynamic_batching {default_queue_policy {max_queue_size: 3}}"""


def main(folder, *targets):
    sources = "".join(path.read_text() for path in Path("server").rglob("*.c"))
    words = sorted(set(re.findall(r'"([\w./-]{2,40})"', sources)))
    for target in targets:
        home = Path(folder) / target
        for name in ("seeds", "workshop"):
            shutil.rmtree(home / name, ignore_errors=True)
            (home / name).mkdir(parents=True)
        repository = write_toys(home / "workshop")
        shutil.rmtree(repository / "count")
        write(repository / "mixed/model.onnx", MIXED)
        write(repository / "boxes/pipeline.yaml", BOXES)
        write(repository / "scale/config.pbtxt", RESHAPED)
        (home / "dictionary").write_text("".join(f'"{word}"\n' for word in words))
        for index, seed in enumerate(
            {"http": http_seeds, "grpc": grpc_seeds, "pbtxt": pbtxt_seeds}[target]()
        ):
            (home / "seeds" / str(index)).write_bytes(seed)


if __name__ == "__main__":
    main(*sys.argv[1:])
