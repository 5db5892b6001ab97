"""The node tests of the ONNX standard, through its own runner and at its own tolerances."""

import unittest
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnx.backend.base
import onnx.backend.test
import pytest
from graphs import DEVICE

import tarn

COMMON_OPERATORS = """
    Abs Add And ArgMax ArgMin AveragePool BatchNormalization Cast Ceil Clip Concat Constant
    ConstantOfShape Conv ConvTranspose Cos DepthToSpace Div Dropout Elu Equal Erf Exp Expand Flatten
    Floor Gather GatherElements GatherND Gelu Gemm GlobalAveragePool GlobalMaxPool Greater
    GreaterOrEqual GridSample GroupNormalization HardSigmoid HardSwish Identity
    InstanceNormalization LayerNormalization LeakyRelu Less LessOrEqual Log LogSoftmax LSTM MatMul
    Max MaxPool Min Mish Mod Mul Neg Not Or Pad Pow PRelu Range Reciprocal ReduceL2 ReduceMax
    ReduceMean ReduceMin ReduceProd ReduceSum Relu Reshape Resize Round Shape Sigmoid Sin Slice
    Softmax Softplus SpaceToDepth Split Sqrt Squeeze Sub Tanh Tile TopK Transpose Unsqueeze Upsample
    Where
"""
PASSING = Path(__file__).parents[1] / "data/onnx_node_tests.txt"
# No right answer can be expected to match these. The first are draws of NumPy's own generator, and
# the others have NumPy's rounding errors, of 2e-7, where the answer is 0.
UNMATCHABLE = ("test_bernoulli", "test_dft_inverse_cpu", "test_dft_inverse_opset19_cpu")
# Before ONNX 1.24, this one's indices counted places in another shape than the output's.
if tuple(map(int, onnx.__version__.split(".")[:2])) < (1, 24):
    UNMATCHABLE += ("test_maxunpool_export_with_output_shape",)
TYPES = {
    onnx.helper.np_dtype_to_tensor_dtype(np.dtype(name))
    for name in ("float32", "float16", "int64", "int32", "uint8", "bool")
}


def is_common(model):
    ports = [*model.graph.input, *model.graph.output]
    return {port.type.tensor_type.elem_type for port in ports} <= TYPES and {
        node.op_type for node in model.graph.node
    } <= set(COMMON_OPERATORS.split())


class Prepared(onnx.backend.base.BackendRep):
    def __init__(self, model, path):
        onnx.save(model, path)
        self.session = tarn.Session(path, DEVICE)
        self.names = [port.name for port in model.graph.input]
        path.unlink()

    def run(self, inputs):
        feeds = dict(zip(self.names, map(np.asarray, inputs), strict=True))
        with self.session:
            return list(self.session.run(feeds).values())


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """For each test: whether it is of common operators and types, and what it raised."""
    path = tmp_path_factory.mktemp("standard") / "model.onnx"
    models = []

    class Backend(onnx.backend.base.Backend):
        @classmethod
        def prepare(cls, model, device):
            models.append(model)
            return Prepared(model, path)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = onnx.backend.test.BackendTest(Backend).test_cases["OnnxBackendNodeModelTest"]
    found = {}
    for name in unittest.defaultTestLoader.getTestCaseNames(cases):
        if name.endswith("_cpu") and not name.startswith(UNMATCHABLE):
            try:
                fault = getattr(cases(name), name)()
            except (AssertionError, tarn.TarnError) as error:
                fault = error
            found[name.removesuffix("_cpu")] = (is_common(models.pop()), fault)
    return found


def test_nearly_all_of_the_common_operators_pass(outcomes, capsys):
    common = {name: fault for name, (is_in, fault) in outcomes.items() if is_in}
    failed = [name for name, fault in common.items() if fault]
    passed = sum(not fault for _, fault in outcomes.values())
    with capsys.disabled():
        print(
            f"\nONNX {onnx.__version__} on {DEVICE}: {len(common) - len(failed)} of {len(common)}"
            f" common node tests pass, and {passed} of all {len(outcomes)}"
        )
    assert len(common) > 600
    assert len(failed) <= 0.03 * len(common), failed


def test_what_is_listed_still_passes(outcomes):
    """The list is of the newest ONNX that the tests install; an older one lacks some of it."""
    listed = set(PASSING.read_text().split())
    assert len(listed & set(outcomes)) > 0.8 * len(listed)
    assert not {
        name: str(fault) for name, (_, fault) in outcomes.items() if fault and name in listed
    }


def test_what_does_not_pass_is_refused(outcomes):
    wrong = {
        name: str(fault)
        for name, (_, fault) in outcomes.items()
        if fault and not isinstance(fault, tarn.UnsupportedError)
    }
    assert not wrong, "\n".join(f"{name}: {text}" for name, text in wrong.items())
