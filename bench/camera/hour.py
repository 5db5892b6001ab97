"""Checks that an hour of frames keeps memory flat.

One camera sends 108,000 small frames through a config with a tracker, kept answers and a model that
is fed back. Its objects come and go, some frames fail, and other sequences are started and
abandoned all the while. It fails if memory grows from the first sixth of the run to the last.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx.parser

import tarn
from bench import gauges
from bench.arrays import Array

FRAMES_A_SECOND = 30
PARTS = 6
# The most that each figure may grow by. Those of the sequences vary with what is in view.
MOST_GROWTH = {"heap": 256 << 10, "resident": 2 << 20, "pool": 0, "state": 32 << 10}
MODELS = {
    "colour": "(float[n,3,h,w] x) => (float[n,3,1,1] y) { y = GlobalAveragePool(x) }",
    "fade": "(float[1,3,8,8] x, float[1,3,8,8] h) => (float[1,3,8,8] y) { y = Mean(x, h) }",
}
CONFIG = """
version: 1
sequences: {max: 8, idle_seconds: 5}
inputs: {frame: image, boxes: boxes}
models: {colour: colour.onnx, fade: fade.onnx}
steps:
  small:    {op: to_tensor, from: frame, height: 8, width: 8}
  faded:    {model: fade, from: small, feedback: {h: y}}
  tint:     {model: colour, from: faded}
  tracks:   {op: track, from: boxes}
  patch:    {op: crop, from: {image: frame, region: tracks.quad}}
  patch_in: {op: to_tensor, from: patch, height: 4, width: 4}
  means:    {model: colour, from: patch_in, per_track: {every: 20}}
  kind:     {op: classify, from: means, labels: [red, green, blue], per_track: once}
outputs:
  tint: tint
  objects: {fields: {id: tracks.id, kind: kind.label, means: means}}
"""


def boxes_at(number: int) -> Array:
    """Ten of twelve places are taken, and every 30 frames one is left for another."""
    places = (number // 30 + np.arange(10)) % 12
    corners = np.stack([places % 4, places // 4], 1) * 16 + np.sin(number / 9)
    return np.hstack([corners, corners + 12])


def send_frames(pipeline: tarn.Pipeline, count: int) -> Iterator[int]:
    """Yields the highest id after each frame."""
    frame = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    abandoned: dict[int, tarn.Sequence] = {}
    with pipeline.sequence() as camera:
        for number in range(count):
            if number % 100 == 50:
                with suppress(tarn.BadInputError):
                    camera.run(frame=b"no image", boxes=boxes_at(number))
                with suppress(tarn.BusyError):
                    other = pipeline.sequence()
                    other.run(frame=frame, boxes=boxes_at(number))
                    abandoned[number // 100 % 64] = other
            objects = camera.run(frame=frame, boxes=boxes_at(number))["objects"]
            yield max(item["id"] for item in objects)


def read_figures(pipeline: tarn.Pipeline) -> list[int]:
    accounts = pipeline.accounts()
    state = accounts["sequences"]["state_bytes"]
    return [gauges.heap_bytes(), gauges.resident_bytes(), accounts["pool"]["held_bytes"], state]


def main() -> int:
    parser = argparse.ArgumentParser("python3 -m bench.camera.hour", description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--minutes", type=int, default=60, help="of video (default: 60)")
    arguments = parser.parse_args()
    count = arguments.minutes * 60 * FRAMES_A_SECOND
    peaks = np.zeros((PARTS, len(MOST_GROWTH)), np.int64)
    print(f"{'frames':>8}{'tracks':>8}", *(f"{name + ' KiB':>13}" for name in MOST_GROWTH))
    with tempfile.TemporaryDirectory() as folder:
        for name, text in MODELS.items():
            model = onnx.parser.parse_model(
                f'<ir_version: 9, opset_import: ["": 18]> {name} {text}'
            )
            onnx.save(model, Path(folder, f"{name}.onnx"))
        Path(folder, "hour.yaml").write_text(CONFIG)
        with tarn.Pipeline(Path(folder, "hour.yaml"), arguments.device) as pipeline:
            for number, tracks in enumerate(send_frames(pipeline, count)):
                part = number * PARTS // count
                if number % 100 == 99:
                    peaks[part] = np.maximum(peaks[part], read_figures(pipeline))
                if (number + 1) * PARTS // count > part:
                    cells = (f"{peak >> 10:13,}" for peak in peaks[part])
                    print(f"{number + 1:8,}{tracks:8,}", *cells, flush=True)
            sequences = pipeline.accounts()["sequences"]
    print(f"{sequences['started']} sequences started, and {sequences['expired']} expired.")
    growth = dict(zip(MOST_GROWTH, peaks[-1] - peaks[0], strict=True))
    grown = [name for name, most in MOST_GROWTH.items() if growth[name] > most]
    print(f"This grew: {', '.join(grown)}." if grown else "Memory stayed flat.")
    return 1 if grown else 0


if __name__ == "__main__":
    sys.exit(main())
