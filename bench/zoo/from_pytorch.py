"""Builds a row's network in PyTorch with seeded weights, and exports it."""

import importlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torchvision
from torch import Tensor, nn

from bench.zoo import faces, unet, yolo, yolo11
from bench.zoo.catalog import Row

BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d)


def of_transformers(name: str) -> Callable[[], nn.Module]:
    """That library is slow to import, and the other rows can do without it."""
    return lambda: getattr(importlib.import_module("bench.zoo.from_transformers"), name)()


NETWORKS: dict[str, Callable[[], nn.Module]] = {
    "iresnet50": faces.iresnet50,
    "retinaface": faces.RetinaFace,
    "scrfd": faces.Scrfd,
    "yolov4": yolo.YoloV4,
    "unet": unet.UNet,
    "yolo11": yolo11.Yolo11,
}
NETWORKS |= {
    name: of_transformers(name) for name in ("minilm", "bert", "clip", "detr", "segformer")
}


# Factors for the parameters whose names contain these. Without them, untrained attention would
# average all of DETR's tokens into one, and its boxes would all lie in the middle.
EMPHASES = {"detr": {"self_attn.o_proj": 0.2, "mlp.fc2": 0.2, "q_proj": 2, "bbox_predictor": 2}}


def seed_parameter(owner: nn.Module, name: str, values: Tensor) -> None:
    """Every parameter is drawn afresh, so that none is left at a zero that would hide a block."""
    is_product = isinstance(owner, nn.Conv2d | nn.Linear | nn.MultiheadAttention)
    if name == "bias" and isinstance(owner, BATCH_NORMS):
        # Around 0, a deep random network is chaotic: it magnifies rounding as no trained one does.
        values.normal_(1, 0.3)
    elif name.endswith("bias"):
        values.normal_(0, 0.05)
    elif is_product:
        bound = (3 / values[0].numel()) ** 0.5
        values.uniform_(-bound, bound)
    elif isinstance(owner, nn.PReLU):
        values.uniform_(0.1, 0.4)
    elif values.ndim == 1 or name == "layer_scale":
        values.uniform_(0.5, 1)
    else:
        values.normal_(0, 0.5)


def inputs_for(row: Row, batch: int) -> dict[str, Tensor]:
    feeds = row.feeds(np.random.default_rng(0), batch)
    return {name: torch.from_numpy(array) for name, array in feeds.items()}


def standardize(conv: nn.Module, _: object, output: Tensor) -> Tensor:
    """Changes a layer so that each channel of this map has a mean of 0, and all a spread of 1."""
    if output.shape[-1] == 1:
        return output
    mean = output.mean((0, 2, 3), keepdim=True)
    spread = (output - mean).std()
    conv.weight /= spread
    conv.bias.copy_((conv.bias - mean.flatten()) / spread)
    return (output - mean) / spread


def fill_frozen_norm(norm: nn.Module, inputs: tuple[Tensor]) -> None:
    """Its numbers are all buffers, so neither seeding nor training reaches them."""
    norm.running_mean.copy_(inputs[0].mean((0, 2, 3)))
    norm.running_var.copy_(inputs[0].var((0, 2, 3)))
    norm.weight.uniform_(0.5, 1)
    norm.bias.normal_(1, 0.3)


def calibrate(network: nn.Module, row: Row) -> None:
    """Gives batch norms the statistics of sample inputs, as training would, and keeps constants
    from drowning the input: a detector's heads are centred, and a classifier's last features are
    mostly off, since otherwise their average is much the same for any image."""
    norms = [module for module in network.modules() if isinstance(module, BATCH_NORMS)]
    frozen = [module for module in network.modules() if "FrozenBatchNorm" in type(module).__name__]
    if not norms and not frozen:
        return
    is_classifier = row.network not in NETWORKS
    for norm in norms:
        if is_classifier and norm.num_features == norms[-1].num_features:
            norm.bias -= 1.5
        norm.momentum = None
        norm.train()
    hooks = [
        module.register_forward_hook(standardize)
        for module in network.modules()
        if isinstance(module, nn.Conv2d) and module.bias is not None
    ]
    hooks += [norm.register_forward_pre_hook(fill_frozen_norm) for norm in frozen]
    network(*inputs_for(row, 2 if frozen else 8).values())
    for hook in hooks:
        hook.remove()
    network.eval()


@torch.no_grad()
def build(row: Row) -> nn.Module:
    torch.manual_seed(0)
    make = NETWORKS.get(row.network) or torchvision.models.get_model_builder(row.network)
    network = make().eval()
    for module in network.modules():
        for name, values in module.named_parameters(recurse=False):
            seed_parameter(module, name, values)
    for part, factor in EMPHASES.get(row.network, {}).items():
        for name, values in network.named_parameters():
            values *= factor if part in name else 1
    calibrate(network, row)
    return network


def export(row: Row, path: Path) -> None:
    # Its fused attention has no ONNX form.
    torch.backends.mha.set_fastpath_enabled(False)
    network = build(row).requires_grad_(False)
    dynamo = row.exporter == "dynamo"
    # dynamo would take a batch of 1 for a constant.
    inputs = inputs_for(row, 2 if dynamo else row.batches[0])
    axes = {0: "batch", 1: "tokens"} if "input_ids" in inputs else {0: "batch"}
    options: dict[str, object] = {"input_names": list(inputs), "dynamo": dynamo}
    if dynamo:
        options["dynamic_shapes"] = tuple(axes for _ in inputs)
    else:
        options["dynamic_axes"] = dict.fromkeys(inputs, axes) if len(row.batches) > 1 else None
        options["keep_initializers_as_inputs"] = row.weights_as_inputs
        options["opset_version"] = 17
    torch.onnx.export(network, tuple(inputs.values()), str(path), **options)
