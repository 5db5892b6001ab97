"""A network with the shape of YOLO11n: split blocks, a pyramid of pools, one layer of attention,
and a head that decodes distributions of distances in the graph.

Its bins are centred, and its cells' centres scaled down. With the real constants, the boxes of
untrained weights would be much the same for any image.
"""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, max_pool2d

from bench.zoo.layers import Residual, Stages, conv_norm

CLASSES = 80
BINS = 16
STRIDES = (8, 16, 32)

silu = partial(conv_norm, activation=nn.SiLU)


class Bypassed(nn.Module):
    """Sends half of the channels through two residual blocks, and half round them."""

    def __init__(self, width: int) -> None:
        super().__init__()
        half = width // 2
        blocks = (Residual(silu(half, half), silu(half, half)) for _ in range(2))
        self.through = nn.Sequential(silu(width, half, 1), *blocks)
        self.round, self.join = silu(width, half, 1), silu(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.join(torch.cat([self.through(x), self.round(x)], 1))


class SplitBlock(nn.Module):
    """Joins both halves of a projection with what a block makes of the second."""

    def __init__(self, inputs: int, outputs: int, part: int, deep: bool = False) -> None:
        super().__init__()
        self.project, self.join = silu(inputs, 2 * part, 1), silu(3 * part, outputs, 1)
        self.block = (
            Bypassed(part) if deep else Residual(silu(part, part // 2), silu(part // 2, part))
        )

    def forward(self, x: Tensor) -> Tensor:
        halves = self.project(x).chunk(2, 1)
        return self.join(torch.cat([*halves, self.block(halves[1])], 1))


class Pools(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project, self.join = silu(width, width // 2, 1), silu(2 * width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = self.project(x)
        return self.join(torch.cat([x, *(x := max_pool2d(x, 5, 1, 2) for _ in range(3))], 1))


class PixelAttention(nn.Module):
    """Its products are spelled with the channels first."""

    KEY, VALUE = 32, 64

    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = width // self.VALUE
        self.project = conv_norm(width, self.heads * (2 * self.KEY + self.VALUE), 1)
        self.places, self.join = conv_norm(width, width, groups=width), conv_norm(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        projected = self.project(x).reshape(x.shape[0], self.heads, 2 * self.KEY + self.VALUE, -1)
        queries, keys, values = projected.split([self.KEY, self.KEY, self.VALUE], 2)
        weights = (queries.transpose(-2, -1) @ keys * self.KEY**-0.5).softmax(-1)
        mixed = (values @ weights.transpose(-2, -1)).reshape(x.shape)
        return self.join(mixed + self.places(values.reshape(x.shape)))


class HalfAttended(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        half = width // 2
        self.project, self.join = silu(width, width, 1), silu(width, width, 1)
        self.block = nn.Sequential(
            Residual(PixelAttention(half)),
            Residual(silu(half, width, 1), conv_norm(width, half, 1)),
        )

    def forward(self, x: Tensor) -> Tensor:
        first, second = self.project(x).chunk(2, 1)
        return self.join(torch.cat([first, self.block(second)], 1))


class Head(nn.Module):
    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.sides = nn.Sequential(silu(width, 64), silu(64, 64), nn.Conv2d(64, 4 * BINS, 1))
        self.classes = nn.Sequential(
            silu(width, width, groups=width),
            silu(width, CLASSES, 1),
            silu(CLASSES, CLASSES, groups=CLASSES),
            silu(CLASSES, CLASSES, 1),
            nn.Conv2d(CLASSES, CLASSES, 1),
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The logits for each cell, its centre, and its stride."""
        logits = torch.cat([self.sides(x), self.classes(x)], 1).flatten(2)
        rows, columns = (torch.arange(n, dtype=x.dtype, device=x.device) for n in x.shape[2:])
        centres = torch.stack(torch.meshgrid(columns, rows, indexing="xy")).flatten(1) + 0.5
        return logits, centres / x.shape[3], torch.full_like(centres[:1], self.stride)


class Yolo11(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        top = SplitBlock(256, 256, 128, deep=True), Pools(256), HalfAttended(256)
        self.backbone = Stages(
            [
                nn.Sequential(silu(3, 16, 3, 2), silu(16, 32, 3, 2), SplitBlock(32, 64, 16)),
                nn.Sequential(silu(64, 64, 3, 2), SplitBlock(64, 128, 32)),
                nn.Sequential(silu(128, 128, 3, 2), SplitBlock(128, 128, 64, deep=True)),
                nn.Sequential(silu(128, 256, 3, 2), *top),
            ]
        )
        self.after_up = nn.ModuleList([SplitBlock(256, 64, 32), SplitBlock(384, 128, 64)])
        self.down = nn.ModuleList(silu(width, width, 3, 2) for width in (64, 128))
        self.after_down = nn.ModuleList(
            [SplitBlock(192, 128, 64), SplitBlock(384, 256, 128, deep=True)]
        )
        self.heads = nn.ModuleList(map(Head, (64, 128, 256), STRIDES))
        self.register_buffer("bins", torch.linspace(-8, 8, BINS).reshape(1, BINS, 1, 1))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Boxes, as a centre and a size, and scores."""
        levels = self.backbone(image)
        for i in (1, 0):
            above = interpolate(levels[i + 1], scale_factor=2)
            levels[i] = self.after_up[i](torch.cat([above, levels[i]], 1))
        for i in (0, 1):
            below = self.down[i](levels[i])
            levels[i + 1] = self.after_down[i](torch.cat([below, levels[i + 1]], 1))
        parts = zip(*(self.heads[i](x) for i, x in enumerate(levels)), strict=True)
        logits, centres, strides = (torch.cat(part, -1) for part in parts)
        sides, classes = logits.split([4 * BINS, CLASSES], 1)
        chances = sides.reshape(sides.shape[0], 4, BINS, -1).transpose(1, 2).softmax(1)
        before, after = nn.functional.conv2d(chances, self.bins).flatten(1, 2).chunk(2, 1)
        low, high = centres - before, centres + after
        return torch.cat([(low + high) / 2, high - low], 1) * strides, classes.sigmoid()
