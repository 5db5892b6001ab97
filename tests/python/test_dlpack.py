"""Tensors in and out through DLPack: with NumPy on the CPU, and with PyTorch on a GPU."""

import numpy as np
import pytest
from graphs import DEVICE, Graph, outputs_of
from test_package import RGB, ocr  # noqa: F401

import tarn
from bench.gauges import GpuBlock
from tarn import _dlpack, _request, _structs

X = np.arange(24, dtype=np.float32).reshape(4, 6)
on_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="it needs a GPU")


class Foreign:
    """A host array that is known only through DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def doubler(tmp_path):
    g = Graph(tmp_path)
    g.save(g.Mul(g.input(4, 6), 2.0))
    with tarn.Session(g.path, DEVICE) as session:
        yield session


def doubled(session, x, **options):
    (y,) = session.run({"input0": x}, **options).values()
    return y


def held_by_results():
    return tarn.pool_stats(DEVICE)["edge_bytes"]


def test_a_host_producer_is_taken_in_any_layout(doubler):
    for x in (X, X.T, X[1:, ::2]):
        assert np.array_equal(doubled(doubler, Foreign(x)), 2 * x)


def test_an_output_on_the_device_feeds_another_request(doubler):
    y = doubled(doubler, X, on_device=True)
    assert (y.shape, y.dtype) == (X.shape, X.dtype)
    assert y.__dlpack_device__()[0] == (1 if DEVICE == "cpu" else 2)
    assert np.array_equal(doubled(doubler, y), 4 * X)
    for impossible in ({"copy": True}, {"dl_device": (2, 99)}):
        with pytest.raises(BufferError):
            y.__dlpack__(**impossible)


def test_memory_goes_back_with_its_last_user(doubler, request):
    consumer = np if DEVICE == "cpu" else request.getfixturevalue("torch")
    y = doubled(doubler, X, on_device=True)
    view, unconsumed = consumer.from_dlpack(y)[1:], y.__dlpack__()
    del y
    doubled(doubler, -X, on_device=True)
    doubler.close()
    tarn.trim_pool(DEVICE)
    assert view.tolist() == (2 * X[1:]).tolist()
    del view
    assert held_by_results() > 0
    del unconsumed
    assert held_by_results() == 0


@pytest.mark.parametrize("dtype", _structs.DTYPES)
def test_gpu_memory_is_described_and_never_read(dtype):
    """Nothing is mapped at this address."""
    like = np.empty((3, 4), dtype)[:, ::2]
    array = _dlpack.borrow(GpuBlock(256, like), stream=1)
    assert (array.ctypes.data, array.dtype) == (256, dtype)
    assert (array.shape, array.strides) == (like.shape, like.strides)
    assert f"{array!r} {array[0]}".count("on the device") == 2


@pytest.mark.parametrize("view", [X, X.T, X[::-1, ::-2], X[1:, 2], X[2, 3, ...], X[:0]])
def test_an_array_is_rebuilt_from_its_address(view):
    address = _dlpack.address_of(view)
    assert address == view.ctypes.data
    rebuilt = _dlpack.array_at(X, address, view.dtype, view.shape, view.strides, on_device=False)
    assert rebuilt.ctypes.data == address and np.array_equal(rebuilt, view)


def test_a_gpu_input_is_passed_in_place_or_refused():
    request = _request.Request("cuda:0", on_device=False, stream=None)
    request.add("crop", GpuBlock(256, np.empty((9, 8, 3), np.uint8)[2:7, 1:5]), "image")
    request.add("x", GpuBlock(512, X))
    built = request.struct()
    crop, x = built.inputs[:2]
    assert (crop.data, crop.width, crop.height, crop.stride, crop.bytes) == (256, 4, 5, 24, 108)
    assert (x.data, x.memory, x.shape[:2], built.stream) == (512, _structs.DEVICE, [4, 6], 1)
    with pytest.raises(tarn.BadInputError, match="not contiguous"):
        request.add("x", GpuBlock(256, X.T))
    for device in ("cpu", "cuda:1"):
        with pytest.raises(tarn.BadInputError, match=f"on cuda:0, but this runs on {device}"):
            _request.Request(device, on_device=False, stream=None).add("x", GpuBlock(256, X))


@on_gpu
def test_pytorch_tensors_are_taken_in_any_layout(doubler, torch):
    for whole in (torch.tensor(X), torch.tensor(X).pin_memory(), torch.tensor(X, device=DEVICE)):
        for x in (whole, whole.T, whole[1:], whole[:, ::2], whole[:1].expand(3, 6)):
            assert doubled(doubler, x).tolist() == (2 * x).tolist()
    with pytest.raises(tarn.BadInputError, match="bfloat16"):
        doubled(doubler, whole.bfloat16())
    with pytest.raises(tarn.BadInputError, match="detach"):
        doubled(doubler, whole.requires_grad_())


@on_gpu
def test_an_image_is_read_from_the_gpu(ocr, torch):  # noqa: F811
    framed = torch.tensor(np.pad(RGB, ((3, 3), (5, 5), (0, 0))), device=DEVICE)
    planes = torch.tensor(RGB, device=DEVICE).permute(2, 0, 1).contiguous()
    for page in (framed[3:-3, 5:-5], planes.permute(1, 2, 0)):
        assert ocr.run(page=page) == ocr.run(page=RGB)


def keep_stream_busy(torch):
    torch.cuda._sleep(200_000_000)


@on_gpu
@pytest.mark.parametrize("side_stream", [False, True])
@pytest.mark.parametrize("named", [False, True])
def test_a_request_follows_the_work_on_its_input(doubler, torch, side_stream, named):
    stream = torch.cuda.Stream() if side_stream else torch.cuda.default_stream()
    with torch.cuda.stream(stream):
        x = torch.ones(X.shape, device=DEVICE).add_(1)
        outputs_of(doubler, {"input0": x})
        keep_stream_busy(torch)
        x.add_(1)
        assert (doubled(doubler, x, stream=stream.cuda_stream if named else None) == 6).all()


@on_gpu
@pytest.mark.parametrize("side_stream", [False, True])
def test_an_output_is_not_reused_under_its_consumers_work(doubler, torch, side_stream):
    with torch.cuda.stream(torch.cuda.Stream() if side_stream else torch.cuda.default_stream()):
        copy = torch.zeros(X.shape, device=DEVICE)
        y = torch.from_dlpack(doubled(doubler, X, on_device=True))
        assert y.is_cuda
        keep_stream_busy(torch)
        copy.copy_(y)
        del y
        assert held_by_results() == 0
        doubled(doubler, -X, on_device=True)
        assert copy.tolist() == (2 * X).tolist()
