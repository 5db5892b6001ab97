"""Small networks with seeded weights and the outputs of real exports, and pipelines around them."""

import json

import numpy as np
import onnx
from graphs import DEVICE, Graph, reference

import tarn

CHANNELS = 12


class Network(Graph):
    """A pyramid of convolutions over one image whose values reach `brightest`."""

    def __init__(self, path, brightest=1.0, seed=0, channels_last=False, dtype=np.float32):
        path.parent.mkdir(parents=True, exist_ok=True)
        super().__init__(path.parent)
        self.path, self.random = path, np.random.default_rng(seed)
        image = self.Cast(self.input(1, 1, 1, 1, dtype=dtype), to=onnx.TensorProto.FLOAT)
        image = self.Transpose(image, perm=[0, 3, 1, 2]) if channels_last else image
        self.levels = {1: self.Sub(self.Mul(image, 2 / brightest), 1.0)}

    def features(self, stride):
        if stride not in self.levels:
            inputs = CHANNELS if stride > 2 else 3
            below = self.conv(self.features(stride // 2), inputs, CHANNELS, 3, strides=[2, 2])
            self.levels[stride] = self.Tanh(below)
        return self.levels[stride]

    def grid(self, stride, channels):
        return self.conv(self.features(stride), CHANNELS, channels)

    def rows(self, stride, columns, anchors=1, batch_axis=True):
        grid = self.Transpose(self.grid(stride, anchors * columns), perm=[0, 2, 3, 1])
        return self.Reshape(grid, [0, -1, columns] if batch_axis else [-1, columns])

    def table(self, columns, anchors=1, strides=(8, 16, 32)):
        return self.Concat(*(self.rows(stride, columns, anchors) for stride in strides), axis=1)

    def dense(self, x, inputs, outputs):
        weights = self.random.standard_normal((inputs, outputs), np.float32)
        return self.MatMul(x, weights / np.float32(inputs**0.5))

    def vector(self, side, length, hidden=32):
        """`side` is the image's. The weights grow with the square of `hidden`."""
        x = self.Flatten(self.features(16))
        for inputs, outputs in [(CHANNELS * (side // 16) ** 2, 32), (32, hidden), (hidden, hidden)]:
            x = self.Tanh(self.dense(x, inputs, outputs))
        return self.dense(x, hidden, length)

    def finish(self, outputs, **metadata):
        self.save(outputs)
        if metadata:
            model = onnx.load(self.path)
            onnx.helper.set_model_props(model, metadata)
            onnx.save(model, self.path)
        return self

    def answer(self, batch):
        return reference(self.path, {"input0": batch})


def yunet(path, rarity=0.0):
    net = Network(path, 255)
    scores = [net.Sigmoid(net.Sub(net.rows(s, 1), rarity)) for s in (8, 16, 32) * 2]
    boxes = [net.Add(net.Mul(net.rows(s, 4), 0.3), [0.0, 0.0, 1.0, 1.0]) for s in (8, 16, 32)]
    return net.finish(scores + boxes + [net.rows(s, 10) for s in (8, 16, 32)])


def yolo_table(net, scores, side, rarity=0.0):
    """One row for each box: its centre and size within `side`, and then its scores."""
    boxes = net.Mul(net.Sigmoid(net.table(4)), [side, side, side / 2, side / 2])
    return net.Concat(boxes, net.Sigmoid(net.Sub(net.table(scores), rarity)), axis=2)


def yolov8(path, names, side, rarity=0.0, seed=0):
    net = Network(path, seed=seed)
    table = net.Transpose(yolo_table(net, len(names), float(side), rarity), perm=[0, 2, 1])
    return net.finish(table, names=str(dict(enumerate(names))))


def load(folder, steps, outputs, models=None, inputs=None):
    config = {"version": 1, "inputs": inputs or {"photo": "image"}, "models": models or {}}
    path = folder / "config.yaml"
    path.write_text(json.dumps(config | {"steps": steps, "outputs": outputs}))
    return tarn.Pipeline(path, DEVICE)


def fields(step, *names):
    return {"fields": {name: f"{step}.{name}" for name in names}}


def column(records, name):
    return np.array([record[name] for record in records])


def assert_detections(records, expected, fewest=3):
    """Outputs are rounded to a tenth of a pixel. Near ties may come in either order."""
    assert len(records) == len(expected["score"]) >= fewest
    np.testing.assert_allclose(column(records, "score"), expected["score"], atol=1e-4)
    got = [column(records, "quad")[:, ::2].reshape(-1, 4), column(records, "score")[:, None] * 500]
    wanted = [expected["box"], expected["score"][:, None] * 500]
    for name in {"index", "landmarks"} & records[0].keys() & expected.keys():
        got.append(column(records, name).reshape(len(records), -1))
        wanted.append(expected[name].reshape(len(records), -1))
    distances = abs(np.hstack(got)[:, None] - np.hstack(wanted)).max(2)
    assert distances.min(0).max() < 0.06 and distances.min(1).max() < 0.06


def scripted(path, *arrays, **metadata):
    """A model that gives these arrays for any image."""
    net = Network(path)
    nothing = net.Mul(net.ReduceMean(net.levels[1], keepdims=0), 0.0)

    def give(array):
        array = np.asarray(array)
        total = net.Add(array.astype(np.float32), nothing)
        if array.dtype.kind == "f":
            return total
        return net.Cast(total, to=onnx.helper.np_dtype_to_tensor_dtype(array.dtype))

    net.outputs = [give(array) for array in arrays]
    return net.finish(net.outputs, **metadata)
