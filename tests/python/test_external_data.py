"""Weights in files beside the model."""

import numpy as np
import onnx
import pytest
from graphs import DEVICE, Graph, outputs_of, reference

import tarn
from bench.arrays import relative_error


def saved_apart(folder, dtype=np.float32, **options):
    """The first tensor's odd size leaves those after it unaligned."""
    g = Graph(folder)
    odd = g.Cast(
        np.arange(99, dtype=np.uint8), to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    )
    product = g.MatMul(g.input(3, 40, dtype=dtype), g.weights(40, 99).astype(dtype))
    g.save(g.Add(g.Add(product, odd), g.weights(3, 99).astype(dtype)))
    expected = reference(g.path, g.feeds)[0]
    onnx.save(onnx.load(g.path), g.path, save_as_external_data=True, size_threshold=0, **options)
    return g, expected


def error_of(g, expected, path=None):
    with tarn.Session(path or g.path, DEVICE) as session:
        return relative_error(outputs_of(session, g.feeds)[0], expected)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 1e-3)])
@pytest.mark.parametrize("one_file", [True, False])
def test_it_gives_the_same_answer(tmp_path, dtype, tolerance, one_file):
    assert error_of(*saved_apart(tmp_path, dtype, all_tensors_to_one_file=one_file)) < tolerance


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_large_matrices_are_read_when_they_are_needed(tmp_path, dtype):
    """As a filter alone, as a filter and a table, folded, and as an output."""
    g = Graph(tmp_path)
    alone, tied, turned, bare = (g.name_of(g.weights(700, 800).astype(dtype)) for _ in range(4))
    x = g.input(2, 700, dtype=dtype)
    rows = g.Gather(tied, g.input(3, dtype=np.int64, scale=600))
    y = g.MatMul(g.Add(g.MatMul(x, alone), g.MatMul(x, tied)), g.Transpose(turned))
    g.save([y, rows, g.Identity(bare)])
    with tarn.Session(g.path, DEVICE) as session:
        expected = outputs_of(session, g.feeds)
    onnx.save(onnx.load(g.path), g.path, save_as_external_data=True)
    with tarn.Session(g.path, DEVICE) as session:
        assert all(map(np.array_equal, outputs_of(session, g.feeds), expected))


def test_a_large_bias_is_there_to_be_folded(tmp_path):
    g = Graph(tmp_path)
    bias = g.weights(512, 512)
    g.save(g.Conv(g.input(1, 1, 1), np.zeros((bias.size, 1, 1)), bias))
    onnx.save(onnx.load(g.path), g.path, save_as_external_data=True)
    assert error_of(g, bias.reshape(1, -1, 1)) == 0


def test_a_pointer_in_place_of_the_data_is_named(tmp_path):
    g, expected = saved_apart(tmp_path, location="weights")
    (tmp_path / "weights").write_text("version https://git-lfs.github.com/spec/v1\nsize 17127\n")
    with pytest.raises(tarn.TarnError, match="file 'weights': it is a Git LFS pointer"):
        error_of(g, expected)


def test_a_hub_cache_of_links_loads(tmp_path):
    (tmp_path / "blobs").mkdir()
    (tmp_path / "snapshot").mkdir()
    g, expected = saved_apart(tmp_path, location="weights")
    for index, name in enumerate(["model.onnx", "weights"]):
        (tmp_path / name).rename(tmp_path / f"blobs/{index}")
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{index}")
    assert error_of(g, expected, tmp_path / "snapshot/model.onnx") < 1e-5


def test_other_data_makes_another_model(tmp_path):
    g, expected = saved_apart(tmp_path, location="weights")
    with tarn.Session(g.path, DEVICE):
        weights = tarn.pool_stats(DEVICE)["weight_bytes"]
        (tmp_path / "new").write_bytes(bytes((tmp_path / "weights").stat().st_size))
        (tmp_path / "new").replace(tmp_path / "weights")
        with tarn.Session(g.path, DEVICE) as second:
            assert tarn.pool_stats(DEVICE)["weight_bytes"] == 2 * weights
            assert not outputs_of(second, g.feeds)[0].any()


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("location", "../weights", "must lie within the model's folder"),
        ("location", "a/../../weights", "must lie within the model's folder"),
        ("location", "{folder}/weights", "must lie within the model's folder"),
        ("location", "absent", "file 'absent': No such file"),
        ("offset", "99999", "it is cut short"),
        ("offset", "-4", "offset or length is wrong"),
        ("length", "4", "offset or length is wrong"),
    ],
)
def test_a_bad_reference_is_refused(tmp_path, key, value, message):
    g, expected = saved_apart(tmp_path, location="weights")
    model = onnx.load(g.path, load_external_data=False)
    next(
        entry for entry in model.graph.initializer[1].external_data if entry.key == key
    ).value = value.format(folder=tmp_path)
    g.path.write_bytes(model.SerializeToString())
    with pytest.raises(tarn.TarnError, match=message):
        error_of(g, expected)
