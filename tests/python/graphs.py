"""Builds ONNX graphs from expressions, and checks Tarn's answers against ONNX Runtime's."""

import functools
import json
import os
import re
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import tarn
from bench.arrays import relative_error
from bench.paths import COMMAND

DEVICE = os.environ.get("TARN_TEST_DEVICE", "cpu")
TOLERANCES = {"fp32": 1e-5} if DEVICE == "cpu" else {"fp32": 1e-5, "tf32": 5e-3, "fp16": 5e-3}
# For results that jump where a value crosses a threshold, which a lower precision would move.
IN_FP32 = {"fp32": TOLERANCES["fp32"]}
RUNTIME = {"domain": "com.microsoft"}


@functools.cache
def is_hopper():
    if DEVICE == "cpu":
        return False
    report = subprocess.run([COMMAND, "doctor"], capture_output=True, text=True, check=False)
    return re.search(r"compute capability (\d+)", report.stdout)[1] == "9"


def reference(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 2
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"]).run(None, feeds)


def outputs_of(session, feeds):
    return list(session.run(feeds).values())


class Graph:
    """`g.Add(x, 3.0)` adds a node. Numbers, lists and arrays become constants."""

    def __init__(self, folder, opset=18):
        self.path = folder / "model.onnx"
        self.opset = opset
        self.random = np.random.default_rng(0)
        self.nodes, self.constants, self.feeds = [], [], {}
        self.scope, self.scopes = "", 0

    def weights(self, *shape):
        return self.random.uniform(-1, 1, shape).astype(np.float32)

    def input(self, *shape, dtype=np.float32, scale=2):
        name = f"input{len(self.feeds)}"
        self.feeds[name] = np.asarray(self.weights(*shape) * scale).astype(dtype)
        return name

    def given(self, array):
        """An input with these very elements."""
        name = self.input()
        self.feeds[name] = np.asarray(
            array, np.float32 if np.asarray(array).dtype == float else None
        )
        return name

    def body(self, build, *dtypes):
        """A subgraph. `build` takes an input for each of `dtypes`, and returns its outputs. None
        stands for a type that is left to be inferred, and all but floats are scalars."""
        outer = self.nodes, self.scope
        self.scopes += 1
        self.nodes, self.scope = [], f"scope{self.scopes}/"
        inputs = [onnx.ValueInfoProto(name=f"{self.scope}in{i}") for i in range(len(dtypes))]
        for port, dtype in zip(inputs, dtypes, strict=True):
            if dtype:
                code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
                port.CopyFrom(
                    helper.make_tensor_value_info(port.name, code, None if code == 1 else [])
                )
        results = build(*(port.name for port in inputs))
        outputs = [onnx.ValueInfoProto(name=self.Identity(name)) for name in results]
        graph = helper.make_graph(self.nodes, self.scope, inputs, outputs)
        self.nodes, self.scope = outer
        return graph

    def choose(self, condition, then, otherwise, outputs=1):
        branches = {"then_branch": self.body(then), "else_branch": self.body(otherwise)}
        return self.If(condition, outputs=outputs, **branches)

    def loop(self, turns, condition, states, build, outputs=1):
        """`build` takes the turn, the condition and the states."""
        body = self.body(build, np.int64, bool, *[None] * len(states))
        return self.Loop(turns, condition, *states, body=body, outputs=outputs)

    def name_of(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def __getattr__(self, op):
        def add(*inputs, outputs=1, **attributes):
            names = [f"{self.scope}{op}{len(self.nodes)}_{i}" for i in range(outputs)]
            self.nodes.append(
                helper.make_node(op, [self.name_of(x) for x in inputs], names, **attributes)
            )
            return names if outputs > 1 else names[0]

        return add

    def conv(self, x, inputs, outputs, size=1, group=1, **attributes):
        weights = self.weights(outputs, inputs // group, size, size) / size
        return self.Conv(
            x, weights, self.weights(outputs), group=group, pads=[size // 2] * 4, **attributes
        )

    def batch_norm(self, x, channels):
        gain, offset, mean, variance = self.weights(4, channels)
        return self.BatchNormalization(x, gain, offset, mean, np.abs(variance) + 0.5)

    def save(self, outputs):
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim
            )
            for name, x in self.feeds.items()
        ]
        outputs = [outputs] if isinstance(outputs, str) else outputs
        graph = helper.make_graph(
            self.nodes,
            "test",
            inputs,
            [onnx.ValueInfoProto(name=name) for name in outputs],
            self.constants,
        )
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(RUNTIME["domain"], 1)]
        onnx.save(helper.make_model(graph, ir_version=9, opset_imports=opsets), self.path)

    def run(self, outputs, **options):
        self.save(outputs)
        with tarn.Session(self.path, DEVICE, **options) as session:
            return outputs_of(session, self.feeds)

    def check(self, outputs, tolerances=TOLERANCES):
        self.save(outputs)
        expected = reference(self.path, self.feeds)
        # Exporters declare the outputs' types, and Tarn gives float16 only where they do.
        model = onnx.load(self.path)
        for port, wanted in zip(model.graph.output, expected, strict=True):
            port.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(wanted.dtype)
        onnx.save(model, self.path)
        for precision, tolerance in tolerances.items():
            with tarn.Session(self.path, DEVICE, precision) as session:
                # Later runs are graphs, and skip the work that depends only on shapes.
                runs = [outputs_of(session, self.feeds) for _ in range(3)]
            for wanted, got, *later in zip(expected, *runs, strict=True):
                assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
                assert relative_error(got, wanted) <= tolerance, precision
                assert all(np.array_equal(got, again) for again in later)

    def check_refused(self, outputs, message):
        self.save(outputs)
        with (
            pytest.raises(tarn.TarnError, match=re.escape(message)),
            tarn.Session(self.path, DEVICE) as session,
        ):
            session.run(self.feeds)

    def inspect(self):
        return tarn.inspect(self.path)

    def plan(self):
        return ", ".join("+".join([node["op"], *node["then"]]) for node in self.inspect()["plan"])


def pipeline_of(folder, **sections):
    """Opens the config that has these sections."""
    path = folder / "config.yaml"
    path.write_text(json.dumps({"version": 1, **sections}, ensure_ascii=False), encoding="utf-8")
    return tarn.Pipeline(path, DEVICE)
