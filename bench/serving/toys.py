"""A repository of small models whose answers are plain to see."""

from pathlib import Path

import onnx

ADD_CONFIG = """
max_batch_size: 8
input [{name: "A" data_type: TYPE_FP32 dims: [4]}, {name: "B" data_type: TYPE_FP32 dims: [4]}]
output [{name: "SUM" data_type: TYPE_FP32 dims: [4] label_filename: "labels.txt"},
        {name: "DIFF" data_type: TYPE_FP32 dims: [4]}]
dynamic_batching { priority_levels: 3 default_priority_level: 2 }
"""
ADD = """add (float[N,4] A, float[N,4] B) => (float[N,4] SUM, float[N,4] DIFF) {
  SUM = Add(A, B)
  DIFF = Sub(A, B)
}"""
# It counts to `turns`, which can take as long as a test wants, and can be cancelled meanwhile.
COUNT = """count (int64[1] turns, float[512,512] start) => (float[1,1] total) {
  limit = Squeeze(turns)
  last = Loop(limit, , start) <body = turn (int64 i, bool go, float[512,512] x)
      => (bool on, float[512,512] y) {
    on = Identity(go)
    one = Constant<value = float {1}>()
    y = Add(x, one)
  }>
  total = ReduceMax(last)
}"""
PICTURE = """
version: 1
inputs: {photo: image}
steps:
  small: {op: to_tensor, from: photo, height: 2, width: 2}
  tiles: {op: tile, from: photo, height: 8, width: 8, overlap: 0}
  tile_in: {op: to_tensor, from: tiles.image, height: 1, width: 1}
outputs:
  tensor: small
  tiles: {fields: {quad: tiles.image, colour: tile_in}}
"""


def write(path: Path, text: str) -> Path:
    """Replaces a file in one step, as a deployment should."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(".draft")
    if path.suffix == ".onnx":
        onnx.save(
            onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 17]> {text}'),
            draft,
            "protobuf",
        )
    else:
        draft.write_text(text)
    return draft.replace(path)


def scaling(factor: float) -> str:
    return f"scale (float[N] x) => (float[N] y) <float k = {{{factor}}}> {{ y = Mul(x, k) }}"


def write_toys(repository: Path) -> Path:
    write(repository / "add/1/model.onnx", ADD)
    write(repository / "add/config.pbtxt", ADD_CONFIG)
    write(repository / "add/labels.txt", "zero\none\ntwo\nthree\n")
    write(repository / "count/model.onnx", COUNT)
    write(repository / "scale/model.onnx", scaling(2))
    write(repository / "picture/pipeline.yaml", PICTURE)
    write(repository / "foreign/config.pbtxt", 'backend: "tensorrt"')
    (repository / "foreign/1").mkdir()
    return repository
