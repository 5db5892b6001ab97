"""ResNets with seeded weights, and their configs, written in a fraction of a second.

Their nodes and shapes are those of the zoo's exports from torchvision, in which each batch norm is
folded into its convolution. They are written directly because importing PyTorch takes longer than
a measurement. The weights lie in one file of external data, which many models can share.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

MODEL = "classifier"  # Its name in the configs.
BLOCKS = {18: (2, 2, 2, 2), 50: (3, 4, 6, 3)}


@dataclass(frozen=True)
class Design:
    depth: int
    width: int = 64  # The channels of the first stage.
    side: int = 224
    classes: int = 1000
    stored: str = "float32"


class Writer:
    """Adds layers to a graph, and their weights to a file."""

    def __init__(self, design: Design, data: BinaryIO) -> None:
        self.design, self.data = design, data
        self.graph = helper.make_graph([], "resnet", [], [])
        self.element = helper.np_dtype_to_tensor_dtype(np.dtype(design.stored))
        self.random = np.random.default_rng(design.depth)

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"{operator}{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def weights(self, spread: float, *shape: int) -> str:
        values = (self.random.random(shape, np.float32) - 0.5) * (spread * 12**0.5)
        tensor = self.graph.initializer.add(
            name=f"w{len(self.graph.initializer)}", data_type=self.element, dims=shape
        )
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=Path(self.data.name).name)
        tensor.external_data.add(key="offset", value=str(self.data.tell()))
        length = self.data.write(values.astype(self.design.stored, copy=False).data)
        tensor.external_data.add(key="length", value=str(length))
        return str(tensor.name)

    def conv(
        self, x: str, inputs: int, outputs: int, size: int, stride: int = 1, gain: float = 2**0.5
    ) -> str:
        """With the default gain, a convolution and a ReLU keep the size of the activations."""
        filters = self.weights(gain / (inputs * size * size) ** 0.5, outputs, inputs, size, size)
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        return self.node("Conv", x, filters, self.weights(0.05, outputs), **window)

    def block(self, x: str, inputs: int, width: int, outputs: int, stride: int) -> str:
        """The branch is damped, so that the sums stay well within the range of fp16."""
        if outputs == width:
            y = self.node("Relu", self.conv(x, inputs, width, 3, stride))
            y = self.conv(y, width, outputs, 3, gain=0.4)
        else:
            y = self.node("Relu", self.conv(x, inputs, width, 1))
            y = self.node("Relu", self.conv(y, width, width, 3, stride))
            y = self.conv(y, width, outputs, 1, gain=0.4)
        if stride > 1 or inputs != outputs:
            x = self.conv(x, inputs, outputs, 1, stride, gain=1)
        return self.node("Relu", self.node("Add", y, x))

    def network(self, x: str) -> str:
        design, channels = self.design, self.design.width
        x = self.node("Relu", self.conv(x, 3, channels, 7, 2))
        x = self.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage, count in enumerate(BLOCKS[design.depth]):
            width = design.width << stage
            outputs = width * 4 if design.depth == 50 else width
            for index in range(count):
                x = self.block(x, channels, width, outputs, 2 if stage and not index else 1)
                channels = outputs
        x = self.node("Flatten", self.node("GlobalAveragePool", x))
        matrix = self.weights(channels**-0.5, design.classes, channels)
        return self.node("Gemm", x, matrix, "bias", transB=1)


class Family:
    """Models of one design in one folder. They differ in their last bias, which each holds in its
    own file, so Tarn takes them for different models and keeps all the weights of each."""

    def __init__(self, design: Design, folder: Path) -> None:
        self.design, self.folder = design, folder
        folder.mkdir()
        with (folder / "weights.data").open("wb") as data:
            writer = Writer(design, data)
            if design.stored == "float32":
                self.output = writer.network("image")
            else:
                logits = writer.network(writer.node("Cast", "image", to=writer.element))
                self.output = writer.node("Cast", logits, to=TensorProto.FLOAT)
            self.parameters = data.tell() // np.dtype(design.stored).itemsize + design.classes
        self.graph = writer.graph
        (folder / "labels.txt").write_text("".join(f"{n}\n" for n in range(design.classes)))

    def model(self, seed: int = 0, fixed_batch: bool = False) -> Path:
        path = self.folder / f"{seed}{'-fixed' if fixed_batch else ''}.onnx"
        if path.exists():
            return path
        design, batch = self.design, 1 if fixed_batch else "batch"
        opsets = [helper.make_opsetid("", 17)]
        model = onnx.ModelProto(ir_version=9, opset_import=opsets, graph=self.graph)
        bias = np.random.default_rng(seed).normal(0, 0.05, design.classes).astype(design.stored)
        model.graph.initializer.append(numpy_helper.from_array(bias, "bias"))
        port, side = helper.make_tensor_value_info, design.side
        model.graph.input.append(port("image", TensorProto.FLOAT, [batch, 3, side, side]))
        model.graph.output.append(port(self.output, TensorProto.FLOAT, [batch, design.classes]))
        path.write_bytes(model.SerializeToString())
        return path

    def config(self, model: Path, batching: bool = True, lazy: bool = False) -> Path:
        """From an image to its best class, by `to_tensor`, the model in fp16 and `classify`."""
        entry = {"path": model.name, "precision": "fp16", "batching": batching, "lazy": lazy}
        steps = {
            "logits": {"model": MODEL, "from": "tensor"},
            "best": {"op": "classify", "from": "logits", "labels": {"file": "labels.txt"}},
        }
        name = model.stem + ("" if batching else "-apart") + ("-lazy" if lazy else "")
        outputs = {"label": "best.label", "score": "best.score"}
        return self.write_config(name, steps, models={MODEL: entry}, outputs=outputs)

    def tensor_maker(self) -> Path:
        """A config that gives the tensor that the models take."""
        return self.write_config("maker", {}, outputs={"tensor": "tensor"})

    def write_config(self, name: str, steps: dict[str, Any], **rest: Any) -> Path:
        side = self.design.side
        tensor = {"op": "to_tensor", "from": "photo", "height": side, "width": side}
        scale = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
        steps = {"tensor": tensor | scale} | steps
        path = self.folder / f"{name}.yaml"
        path.write_text(
            json.dumps({"version": 1, "inputs": {"photo": "image"}, "steps": steps} | rest)
        )
        return path
