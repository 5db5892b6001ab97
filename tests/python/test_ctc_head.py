"""A dense layer's best classes, found as it runs, against those of its whole output."""

import json

import numpy as np
import pytest
from graphs import DEVICE, TOLERANCES, Graph, reference

import tarn

PRECISION = "fp32" if DEVICE == "cpu" else "fp16"


@pytest.mark.parametrize("softmax", [False, True])
@pytest.mark.parametrize(
    ("rows", "depth", "classes"), [(1, 7, 129), (77, 45, 1001), (701, 130, 6625), (9, 520, 256)]
)
def test_agrees_with_the_whole_output(rows, depth, classes, softmax, tmp_path):
    g = Graph(tmp_path)
    x = g.input(1, rows, depth)
    # Eighths make each sum exact in both precisions, and ties common.
    g.feeds[x] = np.round(g.feeds[x])
    logits = g.Add(
        g.MatMul(x, np.round(g.weights(depth, classes) * 2) / 8), np.full(classes, -30.0)
    )
    g.save(g.Softmax(logits) if softmax else logits)
    letters = [chr(0x4E00 + i) for i in range(classes - 1)]
    config = {
        "version": 1,
        "inputs": {"x": {"type": "float32", "shape": [1, rows, depth]}},
        "models": {"net": {"path": "model.onnx", "precision": PRECISION}},
        "steps": {
            "odds": {"model": "net", "from": "x"},
            "read": {"op": "ctc_decode", "from": "odds", "alphabet": letters},
        },
        "outputs": {"letters": "read.character", "scores": "read.character_score"},
    }
    (tmp_path / "head.yaml").write_text(json.dumps(config))
    with tarn.Pipeline(tmp_path / "head.yaml", DEVICE) as pipeline:
        got = pipeline.run(x=g.feeds[x])
        accounts = pipeline.accounts()

    whole_bytes = rows * classes * 2
    if whole_bytes > 8 << 20:  # Large enough to show in accounts that go by 2 MiB.
        assert accounts["pipeline"]["peak_bytes"] < whole_bytes, "every class left the model"
        if DEVICE != "cpu":
            assert accounts["models"]["net"]["peak_bytes"] < whole_bytes, "every class was stored"

    odds = reference(g.path, g.feeds)[0][0]
    if not softmax:
        odds = np.exp(odds - odds.max(1, keepdims=True))
        odds /= odds.sum(1, keepdims=True)
    best = odds.argmax(1)
    kept = [i for i in range(rows) if best[i] and (i == 0 or best[i] != best[i - 1])]
    assert got["letters"] == [letters[best[i] - 1] for i in kept]
    np.testing.assert_allclose(got["scores"], odds.max(1)[kept], rtol=TOLERANCES[PRECISION])
