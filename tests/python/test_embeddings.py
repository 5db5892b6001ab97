"""`masked_mean`, and the nearest few that `match` gives."""

import numpy as np
import pytest
import seeded
from seeded import column, fields

import tarn


def pooler(folder, dtype="int64"):
    inputs = {
        "tokens": {"type": "float32", "shape": ["n", "t", "d"]},
        "mask": {"type": dtype, "shape": ["m", "u"]},
    }
    steps = {"mean": {"op": "masked_mean", "from": {"tensor": "tokens", "mask": "mask"}}}
    return seeded.load(folder, steps, {"mean": "mean"}, inputs=inputs)


@pytest.mark.parametrize("dtype", ["int64", "int32", "bool", "float32"])
@pytest.mark.parametrize("shape", [(4, 37, 384), (1, 1, 5), (3, 300, 1), (2, 0, 4), (0, 3, 4)])
def test_masked_mean(tmp_path, dtype, shape):
    random = np.random.default_rng(0)
    tokens = random.standard_normal(shape, np.float32)
    mask = random.random(shape[:2]) < 0.7
    mask[1:2] = False
    expected = (tokens * mask[..., None]).sum(1, float) / np.maximum(mask.sum(1, keepdims=True), 1)
    with pooler(tmp_path, dtype) as pipeline:
        mean = pipeline.run(tokens=tokens, mask=mask.astype(dtype), arrays=True)["mean"]
    assert mean.shape == expected.shape
    np.testing.assert_allclose(mean, expected, atol=1e-6)


def test_a_mask_of_another_length_is_refused(tmp_path):
    with pooler(tmp_path) as pipeline, pytest.raises(tarn.BadInputError, match="2x3x4 and 2x5"):
        pipeline.run(tokens=np.ones((2, 3, 4), np.float32), mask=np.ones((2, 5), np.int64))


def matcher(folder, gallery, source, steps=None, inputs=None):
    np.save(folder / "known.npy", gallery)
    (folder / "known.txt").write_text("\n".join(f"id {i}" for i in range(len(gallery))))
    who = {"op": "match", "from": source, "gallery": "known.npy", "threshold": 0.9}
    top = {"fields": {name: f"who.top_{name}" for name in ("id", "score", "index")}}
    record = fields("who", "id", "score")["fields"] | {"top": top}
    return seeded.load(
        folder, (steps or {}) | {"who": who}, {"who": {"fields": record}}, inputs=inputs
    )


def assert_nearest(who, gallery, query, top):
    cosines = gallery @ query / np.linalg.norm(gallery, axis=1) / np.linalg.norm(query)
    best, found = np.sort(cosines)[::-1][:top], column(who["top"], "index").astype(int)
    np.testing.assert_allclose(column(who["top"], "score"), best, atol=1e-5)
    np.testing.assert_allclose(cosines[found], best, atol=1e-5)
    assert list(column(who["top"], "id")) == [f"id {i}" for i in dict.fromkeys(found)]
    assert who["score"] == who["top"][0]["score"]
    assert who["id"] == (f"id {found[0]}" if best[0] >= 0.9 else "unknown")


# A search takes 32,768 entries at a time.
@pytest.mark.parametrize("entries", [1, 3, 500, 32770])
def test_match_gives_its_best_few(tmp_path, entries):
    random = np.random.default_rng(0)
    gallery = random.standard_normal((entries, 24), np.float32)
    inputs = {"query": {"type": "float32", "shape": [24]}}
    with matcher(tmp_path, gallery, "query", inputs=inputs) as pipeline:
        for query in (gallery[-1] * 2, random.standard_normal(24, np.float32)):
            assert_nearest(pipeline.run(query=query)["who"], gallery, query, 5)
            for top in (1, 1024):
                who = pipeline.run(query=query, overrides={"who.top": top})["who"]
                assert_nearest(who, gallery, query, top)
        who = pipeline.run(query=np.full(24, np.nan, np.float32))["who"]
    assert who == {"id": "unknown", "score": None, "top": []}


def test_each_item_of_a_set_gets_its_own_best_few(tmp_path):
    random = np.random.default_rng(0)
    gallery = random.standard_normal((32770, 12), np.float32)
    photo = random.integers(1, 256, (2, 2 * 70, 3), np.uint8)
    steps = {
        "tiles": {"op": "tile", "from": "photo", "height": 2, "width": 2},
        "pixels": {"op": "to_tensor", "from": "tiles", "layout": "nhwc", "height": 2, "width": 2},
    }
    with matcher(tmp_path, gallery, "pixels", steps) as pipeline:
        found = pipeline.run(photo=photo)["who"]
    for who, tile in zip(found, np.hsplit(photo, 70), strict=True):
        assert_nearest(who, gallery, tile.ravel() / 255, 5)
