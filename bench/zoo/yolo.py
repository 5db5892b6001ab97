"""A network with the shape of YOLOv4: CSPDarknet-53, SPP, PAN, and decoding in the graph."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, max_pool2d

from bench.zoo.layers import Residual, Stages, conv_norm

CLASSES = 80
STRIDES = (8, 16, 32)
ANCHORS = (
    ((12, 16), (19, 36), (40, 28)),
    ((36, 75), (76, 55), (72, 146)),
    ((142, 110), (192, 243), (459, 401)),
)
CENTRE_GAINS = (1.2, 1.1, 1.05)

mish = partial(conv_norm, activation=nn.Mish)
leaky = partial(conv_norm, activation=partial(nn.LeakyReLU, 0.1))


class CrossStage(nn.Module):
    """Halves the size, then sends half of the channels round its residual blocks."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        half = width // 2
        part = half if depth > 1 else width
        blocks = (Residual(mish(part, half, 1), mish(half, part)) for _ in range(depth))
        self.down = mish(half, width, 3, 2)
        self.through = nn.Sequential(mish(width, part, 1), *blocks, mish(part, part, 1))
        self.round = mish(width, part, 1)
        self.join = mish(2 * part, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = self.down(x)
        return self.join(torch.cat([self.through(x), self.round(x)], 1))


def squeezes(inputs: int, width: int, widenings: int) -> nn.Module:
    layers = [leaky(inputs, width, 1)]
    for _ in range(widenings):
        layers += [leaky(width, 2 * width), leaky(2 * width, width, 1)]
    return nn.Sequential(*layers)


def decode(x: Tensor, level: int) -> tuple[Tensor, Tensor]:
    """Each anchor's corners in pixels, and its score for each class."""
    batch, _, rows, columns = x.shape
    x = x.reshape(batch, 3, 5 + CLASSES, rows, columns).permute(0, 1, 3, 4, 2)
    offsets, sizes, present, classes = x.split([2, 2, 1, CLASSES], -1)
    places = (torch.arange(count, device=x.device) for count in (columns, rows))
    cells = torch.stack(torch.meshgrid(*places, indexing="xy"), -1)
    centres = ((offsets.sigmoid() - 0.5) * CENTRE_GAINS[level] + 0.5 + cells) * STRIDES[level]
    halves = sizes.exp() * torch.tensor(ANCHORS[level], device=x.device).reshape(3, 1, 1, 2) / 2
    corners = torch.cat([centres - halves, centres + halves], -1)
    return corners.flatten(1, 3), (present.sigmoid() * classes.sigmoid()).flatten(1, 3)


class YoloV4(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        stages = map(CrossStage, (64, 128, 256, 512, 1024), (1, 2, 8, 8, 4))
        self.backbone = Stages([mish(3, 32), *stages])
        self.before_pools, self.after_pools = squeezes(1024, 512, 1), squeezes(2048, 512, 1)
        widths = (128, 256)
        self.lateral = nn.ModuleList(leaky(2 * width, width, 1) for width in widths)
        self.up = nn.ModuleList(leaky(2 * width, width, 1) for width in widths)
        self.after_up = nn.ModuleList(squeezes(2 * width, width, 2) for width in widths)
        self.down = nn.ModuleList(leaky(width, 2 * width, 3, 2) for width in widths)
        self.after_down = nn.ModuleList(squeezes(4 * width, 2 * width, 2) for width in widths)
        self.heads = nn.ModuleList(
            nn.Sequential(leaky(width, 2 * width), nn.Conv2d(2 * width, 3 * (5 + CLASSES), 1))
            for width in (128, 256, 512)
        )

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        levels = self.backbone(image)
        top = self.before_pools(levels[2])
        pooled = [max_pool2d(top, size, 1, size // 2) for size in (13, 9, 5)]
        levels[2] = self.after_pools(torch.cat([*pooled, top], 1))
        for i in (1, 0):
            above = interpolate(self.up[i](levels[i + 1]), scale_factor=2)
            levels[i] = self.after_up[i](torch.cat([self.lateral[i](levels[i]), above], 1))
        for i in (0, 1):
            below = self.down[i](levels[i])
            levels[i + 1] = self.after_down[i](torch.cat([below, levels[i + 1]], 1))
        decoded = [decode(self.heads[i](x), i) for i, x in enumerate(levels)]
        return tuple(torch.cat(parts, 1) for parts in zip(*decoded, strict=True))
