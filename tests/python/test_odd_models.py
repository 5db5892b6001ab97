"""Models that exporters write wrongly, or never. Each gives the right answer or a message."""

import json

import numpy as np
import onnx
import pytest
from graphs import DEVICE, Graph, outputs_of

import tarn

ODD_NAME = b'"a\\\n\x1b[2J\xff\xc3\xa9'


def test_shapes_come_from_the_input_and_not_from_what_is_declared(tmp_path):
    g = Graph(tmp_path)
    g.save(g.Reshape(g.input(1, 8, 8), [-1, 4]))
    model = onnx.load(g.path)
    port = model.graph.output[0]
    port.CopyFrom(onnx.helper.make_tensor_value_info(port.name, onnx.TensorProto.FLOAT, [16, 4]))
    onnx.save(model, g.path)
    with tarn.Session(g.path, DEVICE) as session:
        for side in (8, 2, 20):
            x = g.weights(1, side, side)
            assert np.array_equal(outputs_of(session, {"input0": x})[0], x.reshape(-1, 4))


def with_odd_name(g, outputs):
    """Protobuf's own writer takes only UTF-8."""
    g.save(outputs)
    g.path.write_bytes(g.path.read_bytes().replace(b"X" * len(ODD_NAME), ODD_NAME))
    return g.path


def test_a_name_stays_text_in_a_message_and_in_json(tmp_path):
    g = Graph(tmp_path)
    path = with_odd_name(g, getattr(g, "X" * len(ODD_NAME))(g.input(1)))
    with pytest.raises(tarn.UnsupportedError) as refusal:
        tarn.Session(path, DEVICE)
    assert str(refusal.value).endswith(r'does not support "a\\x0a\x1b[2J\xffé')
    assert tarn.inspect(path)["unsupported"] == ['"a\\\n\x1b[2J?é']


def test_a_model_with_odd_names_runs_from_an_odd_folder(tmp_path):
    folder = tmp_path / (ODD_NAME + " 模型".encode()).decode(errors="surrogateescape")
    folder.mkdir()
    g = Graph(folder)
    g.Neg(g.input(2))
    g.nodes[0].output[0] = "X" * len(ODD_NAME)
    with_odd_name(g, g.nodes[0].output[0])
    name = 'a "\\\n'
    config = {
        "version": 1,
        "inputs": {"x": {"type": "float32", "shape": [2]}},
        "models": {name: "model.onnx"},
        "steps": {name: {"model": name, "from": "x"}},
        "outputs": {name: name},
    }
    path = folder / folder.name
    path.write_text(json.dumps(config))
    with tarn.Pipeline(path, device=DEVICE) as pipeline:
        assert pipeline.run({"x": np.array([1, 2], np.float32)})[name] == [-1, -2]
        assert name in pipeline.describe()["steps"]
        assert name in pipeline.accounts()["models"]
