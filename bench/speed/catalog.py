"""The networks that are timed, with their inputs and targets."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from bench.paths import MODELS, OCR_DATA
from bench.zoo.catalog import ROWS, Feeds, sentences


@dataclass(frozen=True)
class Network:
    title: str
    model: str  # A row of the zoo, or else one of PP-OCRv4's files.
    size: tuple[int, ...]  # The batch, and then the height and width, or the tokens.
    least_speedup: float
    usual_peer_ms: float | None = None  # On an H100. It only warns of a peer not at its best.
    precision: str = "fp16"

    @property
    def in_zoo(self) -> bool:
        return self.model in ROWS

    @property
    def tolerance(self) -> float:
        """For two fp16 results: twice the zoo's, and more for OCR's sharp sigmoid and softmax."""
        return 0.04 if self.in_zoo else 0.1

    def path(self, folder: Path) -> Path:
        if self.in_zoo:
            return folder / self.model / "model.onnx"
        return MODELS / f"ppocr-v4/{self.model}.onnx"

    def feeds(self) -> Feeds:
        random = np.random.default_rng(1)
        if len(self.size) == 2:
            return sentences(random, *self.size)
        batch, height, width = self.size
        if self.in_zoo:
            return ROWS[self.model].feeds(random, batch)
        page = Image.open(OCR_DATA / "pages/page-00.jpg")
        stretched = page.resize((max(960, width), max(960, batch * height)))
        pixels = np.asarray(stretched, np.float32)[: batch * height, :width] / 127.5 - 1
        return {"x": pixels.reshape(batch, height, width, 3).transpose(0, 3, 1, 2).copy()}


NETWORKS = {
    "detector": Network("Detector", "det", (1, 960, 960), 3, 0.83),
    "classifier": Network("Classifier", "cls", (32, 48, 192), 3, 0.41),
    "recognizer": Network("Recognizer", "rec", (32, 48, 320), 4, 1.82),
    "resnet50-1": Network("ResNet-50", "resnet50", (1, 224, 224), 1.1, 0.45),
    "resnet50-32": Network("ResNet-50", "resnet50", (32, 224, 224), 1.1, 1.48),
    "vit-32": Network("ViT-B/16", "vit-b", (32, 224, 224), 0.9),
}
IN_TF32 = {
    f"{name}-tf32": replace(NETWORKS[name], least_speedup=1.1, usual_peer_ms=None, precision="tf32")
    for name in ("resnet50-32", "vit-32", "detector")
}
ARCHITECTURES = {
    "resnet18": (224, 224),
    "resnet50": (224, 224),
    "mobilenet-v2": (224, 224),
    "mobilenet-v3": (224, 224),
    "efficientnet-b0": (224, 224),
    "densenet121": (224, 224),
    "convnext-t": (224, 224),
    "vit-b": (224, 224),
    "swin-t": (224, 224),
    "clip": (224, 224),
    "iresnet50": (112, 112),
    "retinaface": (640, 640),
    "scrfd": (640, 640),
    "yolov4": (416, 416),
    "yolo11": (640, 640),
    "detr": (800, 800),
    "segformer": (512, 512),
    "minilm": (128,),
    "bert-base": (128,),
}
WIDER = {
    f"{model}@{batch}": Network(model, model, (batch, *size), 1)
    for model, size in ARCHITECTURES.items()
    for batch in (1, 16)
}
GROUPS = {"networks": NETWORKS, "wider": WIDER, "tf32": IN_TF32}
ALL_NETWORKS = NETWORKS | WIDER | IN_TF32


def network_for(name: str, device: str) -> Network:
    """The CPU only rehearses, on small batches."""
    network = ALL_NETWORKS[name]
    if device != "cpu":
        return network
    batch, *rest = network.size
    return replace(network, size=(min(batch, 2), *rest), usual_peer_ms=None)
