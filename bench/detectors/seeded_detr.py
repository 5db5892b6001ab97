"""A DETR with seeded weights, for a machine that lacks the trained ones."""

import warnings
from pathlib import Path

import torch

from bench.zoo.catalog import ROWS
from bench.zoo.from_pytorch import build


def export(path: Path) -> None:
    path.parent.mkdir(parents=True)
    # The tracer warns of what it takes for constants, which is the same for the reference.
    warnings.filterwarnings("ignore", module="torch|transformers")
    torch.onnx.export(
        build(ROWS["detr"]).requires_grad_(False),
        (torch.zeros(1, 3, 256, 320),),
        str(path),
        input_names=["pixel_values"],
        output_names=["logits", "boxes"],
        dynamic_axes={"pixel_values": {2: "height", 3: "width"}},
        opset_version=17,
        dynamo=False,
    )
