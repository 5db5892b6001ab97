"""Each detector as its publisher runs it, with ONNX Runtime and no part of Tarn."""

from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import onnxruntime
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]


@dataclass
class Found:
    boxes: NDArray[np.float64]  # Left, top, right and bottom, in the photograph's pixels.
    scores: NDArray[np.float64]
    classes: NDArray[np.int64]


def within_photograph(found: Found, rgb: Pixels) -> Found:
    height, width = rgb.shape[:2]
    return Found(found.boxes.clip(0, [width, height] * 2), found.scores, found.classes)


def open_session(model: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


class Yolox:
    """Resizes with OpenCV into the top left corner, and suppresses with OpenCV too."""

    SIDE, IOU = 416, 0.45

    def __init__(self, model: Path) -> None:
        self.session = open_session(model)

    def __call__(self, rgb: Pixels, threshold: float) -> Found:
        ratio = self.SIDE / max(rgb.shape[:2])
        height, width = (int(side * ratio) for side in rgb.shape[:2])
        padded = np.full((self.SIDE, self.SIDE, 3), 114, np.float32)
        padded[:height, :width] = cv2.resize(rgb[..., ::-1], (width, height))
        feeds = {self.session.get_inputs()[0].name: padded.transpose(2, 0, 1)[None].copy()}
        table = self.session.run(None, feeds)[0][0].astype(np.float64)
        cells = np.array(
            [
                (column, row, stride)
                for stride in (8, 16, 32)
                for row, column in np.ndindex(self.SIDE // stride, self.SIDE // stride)
            ]
        )
        sizes = np.exp(table[:, 2:4]) * cells[:, 2:] / ratio
        starts = (table[:, :2] + cells[:, :2]) * cells[:, 2:] / ratio - sizes / 2
        scores, classes = table[:, 4] * table[:, 5:].max(1), table[:, 5:].argmax(1)
        every = within_photograph(Found(np.hstack([starts, starts + sizes]), scores, classes), rgb)
        rectangles = np.hstack([every.boxes[:, :2], every.boxes[:, 2:] - every.boxes[:, :2]])
        kept = list(
            cv2.dnn.NMSBoxesBatched(
                rectangles.tolist(), scores.tolist(), classes.tolist(), threshold, self.IOU
            )
        )
        return Found(every.boxes[kept], scores[kept], classes[kept])


class Detr:
    """Both prepares the image and reads the outputs with transformers' own processor."""

    def __init__(self, model: Path) -> None:
        import transformers

        self.session = open_session(model)
        self.processor = transformers.DetrImageProcessor()

    def __call__(self, rgb: Pixels, threshold: float) -> Found:
        import torch

        pixels = self.processor(images=rgb, return_tensors="pt")["pixel_values"].numpy()
        feeds = {self.session.get_inputs()[0].name: pixels}
        logits, boxes = map(torch.from_numpy, self.session.run(None, feeds)[:2])
        (result,) = self.processor.post_process_object_detection(
            SimpleNamespace(logits=logits, pred_boxes=boxes), threshold, [rgb.shape[:2]]
        )
        found = Found(*(result[name].numpy() for name in ("boxes", "scores", "labels")))
        return within_photograph(found, rgb)
