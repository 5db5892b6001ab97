"""Small networks with seeded weights, which need what users' own models need."""

from collections.abc import Callable
from typing import Any

import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import detection

from bench.zoo import from_pytorch
from bench.zoo.catalog import ROWS


class Recurrent(nn.Module):
    def __init__(self, kind: Callable[..., nn.Module]) -> None:
        super().__init__()
        self.layers = kind(32, 64, num_layers=2, bidirectional=True, batch_first=True)
        self.head = nn.Linear(128, 10)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.layers(x)[0])


class Mixer(nn.Module):
    """An einsum, and a squeeze of an axis that the exporter cannot prove to be 1."""

    def __init__(self) -> None:
        super().__init__()
        self.mix = nn.Parameter(torch.randn(32, 8, 8) / 8)
        self.norm = nn.LayerNorm(32)

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(x)
        pairs = torch.einsum("bti,ijk,bsi->btsj", x, self.mix, x)
        return pairs[:, :1].squeeze(1)


class Decoding(nn.Module):
    """A scripted loop that collects a list, and ends when its data says so."""

    def __init__(self) -> None:
        super().__init__()
        self.step = nn.Linear(32, 32)

    def forward(self, x: Tensor) -> Tensor:
        state, total = x[:, 0], torch.zeros(())
        states: list[Tensor] = []
        while bool(total < 20):
            state = torch.tanh(self.step(state) + x[:, len(states) % x.size(1)])
            total = total + state.abs().mean()
            states.append(state)
        return torch.stack(states)


class RotaryBlock(nn.Module):
    """What the exporter writes as Attention, RMSNormalization and RotaryEmbedding in opset 23."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(32)
        self.project = nn.Linear(32, 128)
        self.angles = nn.Buffer(torch.outer(torch.arange(64.0), 0.5 ** torch.arange(8.0)))

    def forward(self, x: Tensor) -> Tensor:
        heads = self.project(self.norm(x)).unflatten(-1, (8, 16)).transpose(1, 2)
        places = torch.arange(x.shape[1]).expand(x.shape[0], -1)
        tables = self.angles.cos(), self.angles.sin()
        turned = torch.onnx.ops.rotary_embedding(heads[:, :6], *tables, places)
        return functional.scaled_dot_product_attention(
            turned[:, :4], turned[:, 4:], heads[:, 6:], is_causal=True, enable_gqa=True
        )


class Decoder(nn.Module):
    """Each layer attends twice, and takes the past keys and values of both."""

    LAYERS = 12

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(500, 64)
        self.layers = nn.ModuleList(nn.Linear(64, 192) for _ in range(2 * self.LAYERS))

    def forward(self, ids: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        x, present = self.embed(ids), []
        for layer, old_keys, old_values in zip(self.layers, past[::2], past[1::2], strict=True):
            heads = layer(functional.layer_norm(x, (64,))).unflatten(-1, (12, 16)).transpose(1, 2)
            keys = torch.cat([old_keys, heads[:, 4:8]], 2)
            values = torch.cat([old_values, heads[:, 8:]], 2)
            seen = functional.scaled_dot_product_attention(heads[:, :4], keys, values)
            x = x + seen.transpose(1, 2).flatten(2)
            present += [keys, values]
        return x, *present


class YoloWithNms(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.yolo = from_pytorch.build(ROWS["yolov4"])

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        boxes, scores = self.yolo(image)
        best, classes = scores[0].max(1)
        likely = best > 0.85
        boxes, best, classes = boxes.reshape(-1, 4)[likely], best[likely], classes[likely]
        # In the order of their scores, boxes that nearly tie could change places.
        kept = torchvision.ops.nms(boxes, best, 0.45).sort().values
        return boxes[kept], best[kept], classes[kept]


class Detector(nn.Module):
    """One of torchvision's, which take a list of images and give a dictionary for each."""

    def __init__(self, make: Callable[..., nn.Module], **options: Any) -> None:
        super().__init__()
        self.detector = make(weights=None, weights_backbone=None, num_classes=5, **options).eval()
        for module in self.detector.modules():
            for name, values in module.named_parameters(recurse=False):
                from_pytorch.seed_parameter(module, name, values)
        self.calibrate()

    def calibrate(self) -> None:
        norms = [m for m in self.detector.modules() if isinstance(m, from_pytorch.BATCH_NORMS)]
        for norm in norms:
            norm.momentum = None
            norm.train()
        self.detector(list(from_pytorch.inputs_for(ROWS["resnet18"], 4)["image"]))
        self.detector.eval()

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.detector([image[0]])[0].values())


SMALL = {"min_size": 256, "max_size": 256, "rpn_post_nms_top_n_test": 100}
NETWORKS: dict[str, Callable[[], nn.Module]] = {
    "cnn": lambda: from_pytorch.build(ROWS["mobilenet-v3"]),
    "resnet": lambda: from_pytorch.build(ROWS["resnet18"]),
    "lstm": lambda: Recurrent(nn.LSTM),
    "gru": lambda: Recurrent(nn.GRU),
    "rnn": lambda: Recurrent(nn.RNN),
    "mixer": Mixer,
    "loop": lambda: torch.jit.script(Decoding()),
    "rotary": RotaryBlock,
    "decoder": Decoder,
    "yolo": YoloWithNms,
    "ssdlite": lambda: Detector(detection.ssdlite320_mobilenet_v3_large, detections_per_img=20),
    "faster-rcnn": lambda: Detector(
        detection.fasterrcnn_resnet50_fpn, box_detections_per_img=20, **SMALL
    ),
    "mask-rcnn": lambda: Detector(
        detection.maskrcnn_resnet50_fpn, box_detections_per_img=20, **SMALL
    ),
}
