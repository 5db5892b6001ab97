"""What the steps should compute, in NumPy, from their docs and the models' own decoders."""

import numpy as np


def picture(height, width, seed=0):
    """Soft blobs of colour with some grain, so that any shift of a crop shows."""
    random = np.random.default_rng(seed)
    coarse = random.uniform(0, 255, (height // 16 + 1, width // 16 + 1, 3))
    smooth = warp(coarse, np.array([[1 / 16, 0, 0], [0, 1 / 16, 0]]), height, width)
    return np.clip(smooth + random.normal(0, 8, smooth.shape), 0, 255).astype(np.uint8)


def warp(image, matrix, height, width, taps=(1, 1), black=False):
    """Bilinear samples. `matrix` takes the result's continuous coordinates to the image's."""
    down, across = np.meshgrid(
        (np.arange(height * taps[0]) + 0.5) / taps[0],
        (np.arange(width * taps[1]) + 0.5) / taps[1],
        indexing="ij",
    )
    x, y = np.tensordot(matrix, [across, down, np.ones_like(down)], 1) + 0.5
    padded = np.pad(image.astype(float), [(1, 1), (1, 1), (0, 0)], "constant" if black else "edge")
    x, y = np.clip(x, 0, image.shape[1] + 1 - 1e-9), np.clip(y, 0, image.shape[0] + 1 - 1e-9)
    left, top = x.astype(int), y.astype(int)
    right, low = (x - left)[..., None], (y - top)[..., None]
    upper = padded[top, left] * (1 - right) + padded[top, left + 1] * right
    lower = padded[top + 1, left] * (1 - right) + padded[top + 1, left + 1] * right
    fine = upper * (1 - low) + lower * low
    return fine.reshape(height, taps[0], width, taps[1], 3).mean((1, 3))


def resized_crop(image, box, height, width, black=False):
    across, down = (box[2] - box[0]) / width, (box[3] - box[1]) / height
    taps = [max(1, int(np.ceil(step - 0.25))) for step in (down, across)]
    return warp(
        image, np.array([[across, 0, box[0]], [0, down, box[1]]]), height, width, taps, black
    )


def squared(box, margin):
    centre, half = (box[:2] + box[2:]) / 2, max(box[2:] - box[:2]) * (0.5 + margin)
    return np.concatenate([centre - half, centre + half])


def as_batch(pixels, mean=0.0, std=1.0):
    return ((pixels - mean) / std).transpose(2, 0, 1)[None].astype(np.float32)


def imagenet_batch(pixels):
    return as_batch(pixels / 255, np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225]))


class Letterbox:
    """The pixels of a region of an image, and the way back from them."""

    def __init__(self, image, height, width, centred=True, pad=0, region=None):
        region = np.array([0, 0, *image.shape[1::-1]]) if region is None else region
        size, frame = region[2:] - region[:2], np.array([width, height])
        content = np.floor(size * min(frame / size) + 0.5).astype(int)
        self.start = (frame - content) // 2 if centred else np.zeros(2, int)
        self.end, self.origin, self.scale = self.start + content, region[:2], size / content
        self.pixels = np.full((height, width, 3), float(pad))
        inside = np.s_[self.start[1] : self.end[1], self.start[0] : self.end[0]]
        self.pixels[inside] = resized_crop(image, region, content[1], content[0])

    def back(self, numbers):
        points = numbers.reshape(len(numbers), numbers.shape[1] // 2, 2)
        return (points - self.start) * self.scale + self.origin

    def detections(self, decoded, threshold):
        """The usable ones, best first, clipped and in the image's pixels."""
        boxes = np.clip(decoded["box"], np.tile(self.start, 2), np.tile(self.end, 2))
        usable = (decoded["score"] >= threshold) & (boxes[:, 2:] > boxes[:, :2]).all(1)
        for numbers in decoded.values():
            usable &= np.isfinite(numbers.reshape(len(boxes), -1)).all(1)
        order = np.flatnonzero(usable)[np.argsort(-decoded["score"][usable], kind="stable")]
        found = pick(decoded, order) | {"box": self.back(boxes[order]).reshape(-1, 4)}
        if "landmarks" in found:
            found["landmarks"] = self.back(found["landmarks"])
        return found


def pick(columns, rows):
    return {name: values[rows] for name, values in columns.items()}


def nms(found, iou):
    """For detections that come best first."""
    boxes, kept = found["box"], []
    classes = found.get("index", np.zeros(len(boxes)))
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    for i, box in enumerate(boxes):
        sides = np.minimum(box[2:], boxes[kept, 2:]) - np.maximum(box[:2], boxes[kept, :2])
        shared = sides.clip(0).prod(1)
        if not any(
            (shared / (areas[i] + areas[kept] - shared) > iou) & (classes[kept] == classes[i])
        ):
            kept.append(i)
    return pick(found, kept)


def sigmoid(x):
    return 1 / (1 + np.exp(-x.astype(float)))


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def corners(centres, sizes):
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def cells(height, width, stride, anchors=1):
    """Each cell's column and row."""
    rows, columns = np.mgrid[: -(-height // stride), : -(-width // stride)]
    return np.repeat(np.stack([columns, rows], -1).reshape(-1, 2), anchors, 0)


def joined(levels):
    return {name: np.concatenate([level[name] for level in levels]) for name in levels[0]}


def yunet(heads, height, width):
    levels = []
    for i, stride in enumerate((8, 16, 32)):
        cls, obj, box, points = (head[0].astype(float) for head in heads[i::3])
        grid = cells(height, width, stride)
        levels.append(
            {
                "box": corners(grid + box[:, :2], np.exp(box[:, 2:])) * stride,
                "score": np.sqrt(cls.clip(0, 1) * obj.clip(0, 1))[:, 0],
                "landmarks": (points + np.tile(grid, 5)) * stride,
            }
        )
    return joined(levels)


def scrfd(heads, height, width, strides, anchors):
    levels = []
    for i, stride in enumerate(strides):
        score, sides, *points = (h.reshape(-1, h.shape[-1]) for h in heads[i :: len(strides)])
        grid = cells(height, width, stride, anchors)
        box = np.hstack([grid - sides[:, :2], grid + sides[:, 2:]]) * stride
        levels.append({"box": box, "score": score[:, 0]})
        if points:
            levels[-1]["landmarks"] = (points[0] + np.tile(grid, 5)) * stride
    return joined(levels)


def retinaface(box, scores, points, height, width, sizes):
    priors = np.array(
        [
            [*(cell + 0.5) * stride, size, size]
            for stride, own in sizes.items()
            for cell in cells(height, width, stride)
            for size in own
        ]
    )
    centres, sides = priors[:, :2], priors[:, 2:]
    return {
        "box": corners(centres + box[:, :2] * 0.1 * sides, sides * np.exp(box[:, 2:] * 0.2)),
        "score": scores[:, 1],
        "landmarks": np.tile(centres, 5) + points * 0.1 * np.tile(sides, 5),
    }


def classified(boxes, scores):
    return {"box": boxes, "score": scores.max(1), "index": scores.argmax(1)}


def picodet(heads, height, width, strides):
    levels = []
    for i, stride in enumerate(strides):
        scores, bins = (head[0].astype(float) for head in heads[i :: len(strides)])
        chances = softmax(bins.reshape(len(bins), 4, -1))
        sides = chances @ np.arange(chances.shape[-1])
        centres = cells(height, width, stride) + 0.5
        box = np.hstack([centres - sides[:, :2], centres + sides[:, 2:]]) * stride
        levels.append(classified(box, scores))
    return joined(levels)


def yolo_table(table, objectness):
    """With one row for each box."""
    scores = table[:, 5:] * table[:, 4:5] if objectness else table[:, 4:]
    return classified(corners(table[:, :2], table[:, 2:4]), scores)


def yolo_grids(grids, height, width, anchors, scales=None):
    """Each grid is rows x columns x anchors x logits. Without `scales` they are v5's."""
    tables = []
    for i, grid in enumerate(grids):
        stride, raw = 8 << i, grid.reshape(-1, grid.shape[-1])
        sizes = np.tile(np.reshape(anchors[i], (-1, 2)), (grid.shape[0] * grid.shape[1], 1))
        if scales:
            offset = sigmoid(raw[:, :2]) * scales[i] - 0.5 * (scales[i] - 1)
            sizes = sizes * np.exp(raw[:, 2:4])
        else:
            offset, sizes = sigmoid(raw[:, :2]) * 2 - 0.5, sizes * (sigmoid(raw[:, 2:4]) * 2) ** 2
        centres = (offset + cells(height, width, stride, grid.shape[2])) * stride
        tables.append(np.hstack([centres, sizes, sigmoid(raw[:, 4:])]))
    return yolo_table(np.vstack(tables), True)


ARCFACE = np.array(
    [
        [38.2946, 51.6963],
        [73.5318, 51.5014],
        [56.0252, 71.7366],
        [41.5493, 92.3655],
        [70.7299, 92.2041],
    ]
)


def similarity(points, template):
    """The 2x3 matrix that takes the points nearest to the template."""
    rows = [row for x, y in points for row in ([x, -y, 1, 0], [y, x, 0, 1])]
    a, b, across, down = np.linalg.lstsq(np.array(rows), template.ravel(), rcond=None)[0]
    return np.array([[a, -b, across], [b, a, down]])


def aligned(image, points):
    inverse = np.linalg.inv(np.vstack([similarity(points, ARCFACE), [0, 0, 1]]))[:2]
    inverse[:, 2] += 0.5 - inverse[:, :2].sum(1) / 2  # Its numbers name the centres of pixels.
    return warp(image, inverse, 112, 112, black=True)
