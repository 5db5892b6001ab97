"""The text that `ctc_decode` reads from scores that are made to spell it."""

import json

import numpy as np
import pytest
from graphs import DEVICE, Graph

import tarn


def spelling(path, classes):
    """1 x T x C probabilities whose best classes are `path`, each with its own score."""
    best = np.linspace(0.6, 0.9, len(path))
    odds = np.repeat(((1 - best) / (classes - 1))[:, None], classes, 1)
    odds[np.arange(len(path)), path] = best
    return odds[None].astype(np.float32)


def read(folder, scores, alphabet, **settings):
    g = Graph(folder)
    g.save(g.Identity(g.input(*scores.shape)))
    config = {
        "version": 1,
        "inputs": {"x": {"type": "float32", "shape": list(scores.shape)}},
        "models": {"net": "model.onnx"},
        "steps": {
            "odds": {"model": "net", "from": "x"},
            "read": {"op": "ctc_decode", "from": "odds", "alphabet": alphabet, **settings},
        },
        "outputs": {"text": "read.text", "score": "read.score", "characters": "read.character"},
    }
    (folder / "read.yaml").write_text(json.dumps(config, ensure_ascii=False), encoding="utf-8")
    with tarn.Pipeline(folder / "read.yaml", DEVICE) as pipeline:
        return pipeline.run(x=scores)


def test_trim_drops_white_space_at_the_ends(tmp_path):
    alphabet = ["a", "\u3000", " é "]
    scores = spelling([4, 2, 3, 4, 1, 3, 0, 4], 5)
    assert read(tmp_path, scores, alphabet)["text"] == " \u3000 é  a é  "
    got = read(tmp_path, scores, alphabet, trim=True)
    assert (got["text"], got["characters"]) == ("é  a é", ["é ", " ", "a", " é"])
    assert got["score"] == pytest.approx(scores[0, 2:6].max(1).mean(), abs=1e-4)


@pytest.mark.parametrize("path", [[0, 3, 0], [3, 2, 0, 3], [0, 0]])
def test_white_space_alone_is_no_text(path, tmp_path):
    got = read(tmp_path, spelling(path, 4), ["a", "\u00a0"])
    assert (got["text"], got["score"], got["characters"]) == ("", 0, [])
