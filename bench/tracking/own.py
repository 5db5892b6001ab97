"""Tarn's tracker, on boxes that are given to it."""

import tempfile
from pathlib import Path

import numpy as np

import tarn
from bench.tracking.scenes import Frame
from bench.tracking.scoring import Tracked

CONFIG = """
version: 1
inputs: {boxes: boxes}
steps:
  tracks: {op: track, from: boxes}
outputs:
  tracks: {fields: {id: tracks.id, index: tracks.index}}
"""


def track(frames: list[Frame], **settings: float) -> list[Tracked]:
    overrides = {f"tracks.{name}": value for name, value in settings.items()}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "track.yaml")
        path.write_text(CONFIG)
        with tarn.Pipeline(path, "cpu") as pipeline, pipeline.sequence() as camera:
            answers = [
                camera.run(boxes=f.detections, overrides=overrides)["tracks"] for f in frames
            ]
    return [
        (
            np.array([item["id"] for item in items], int),
            frame.detections[[int(item["index"]) for item in items], :4],
        )
        for frame, items in zip(frames, answers, strict=True)
    ]
