"""The zoo's rows: which network, exported how, and fed what."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.random import Generator

from bench.arrays import Array

Feeds = dict[str, Array]
Exporter = Literal["TorchScript", "dynamo", "tf2onnx", "publisher"]

NOT_AVAILABLE = 3  # The exit status of an export that lacks its exporter or its download.


@dataclass(frozen=True)
class Row:
    network: str
    feeds: Callable[[Generator, int], Feeds]
    exporter: Exporter = "TorchScript"
    batches: tuple[int, ...] = (1, 3)  # With only one, the model is exported for that one alone.
    weights_as_inputs: bool = False
    wants_all_cores: bool = False


def picture(random: Generator, side: int) -> Array:
    """Patches at every scale, in a mix of its own. Plain noise would pool to the same features."""
    pixels = np.zeros((3, side, side))
    for cells in (1, 3, 7, 19, 53, side):
        places = np.arange(side) * cells // side
        patches = random.standard_normal((3, cells, cells))[:, places][:, :, places]
        pixels += patches * random.uniform(0.3, 1) / cells**0.25
    return pixels.astype(np.float32)


def images(side: int, channels_last: bool = False) -> Callable[[Generator, int], Feeds]:
    def feeds(random: Generator, batch: int) -> Feeds:
        stack = np.stack([picture(random, side) for _ in range(batch)])
        return {"image": stack.transpose(0, 2, 3, 1).copy() if channels_last else stack}

    return feeds


def sentences(random: Generator, batch: int, tokens: int | None = None) -> Feeds:
    """Padded, and by default longer in a larger batch."""
    places = np.arange(tokens or 29 + 8 * batch)
    lengths = random.integers(len(places) // 2, len(places), (batch, 1))
    mask = (places < lengths).astype(np.int64)
    return {
        "input_ids": random.integers(1000, 30000, mask.shape) * mask,
        "attention_mask": mask,
        "token_type_ids": (places > lengths // 2) * mask,
    }


def denoising_step(random: Generator, batch: int) -> Feeds:
    """The latents of a picture of 512 x 512 pixels, and a prompt's 77 embeddings."""
    return {
        "latents": random.standard_normal((batch, 4, 64, 64), np.float32),
        "timestep": random.integers(1, 1000, batch),
        "prompt": random.standard_normal((batch, 77, 768), np.float32),
    }


# The slowest comes first, so that the rest run beside it.
ROWS = {
    "unet": Row("unet", denoising_step, batches=(1, 2), wants_all_cores=True),
    "resnet18": Row("resnet18", images(224)),
    "resnet50": Row("resnet50", images(224)),
    "mobilenet-v3": Row("mobilenet_v3_large", images(224)),
    "efficientnet-b0": Row("efficientnet_b0", images(224)),
    "convnext-t": Row("convnext_tiny", images(224)),
    "vit-b": Row("vit_b_16", images(224)),
    "swin-t": Row("swin_t", images(224)),
    "iresnet50": Row("iresnet50", images(112)),
    "yolov4": Row("yolov4", images(416)),
    "retinaface": Row("retinaface", images(640)),
    "scrfd": Row("scrfd", images(640)),
    "yolo11": Row("yolo11", images(640)),
    "mobilenet-v2": Row("mobilenet_v2", images(224)),
    "densenet121": Row("densenet121", images(224)),
    "regnet-y": Row("regnet_y_800mf", images(224)),
    "shufflenet-v2": Row("shufflenet_v2_x1_0", images(224)),
    "clip": Row("clip", images(224)),
    "detr": Row("detr", images(800)),
    "segformer": Row("segformer", images(512)),
    "bert-base": Row("bert", sentences),
    "minilm": Row("minilm", sentences),
    "minilm-trained": Row("Xenova/all-MiniLM-L6-v2", sentences, "publisher"),
    "keras-mobilenet-v2": Row("MobileNetV2", images(224, channels_last=True), "tf2onnx"),
    "keras-densenet121": Row("DenseNet121", images(224, channels_last=True), "tf2onnx"),
    "resnet18-batch-1": Row("resnet18", images(224), batches=(1,)),
    "swin-t-batch-1": Row("swin_t", images(224), batches=(1,)),
    "resnet18-weight-inputs": Row("resnet18", images(224), weights_as_inputs=True),
}
ROWS |= {
    f"{name}-dynamo": replace(ROWS[name], exporter="dynamo")
    for name in ("resnet18", "mobilenet-v3", "convnext-t", "vit-b", "swin-t", "yolov4", "minilm")
}
