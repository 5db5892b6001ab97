"""Unchanged tritonclient calls get the answers of the C API."""

import base64
import json
import queue
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import IS_SANITIZED, Client
from conversation import over_grpc
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import tarn
from bench.paths import CONFIG, OCR_DATA
from bench.serving import wire
from bench.serving.process import Server
from bench.serving.toys import write

A = np.arange(8, dtype=np.float32).reshape(2, 4) / 3
START = np.zeros((512, 512), np.float32)
TYPES = {
    "float": np.float32, "float16": np.float16, "double": np.float64, "int64": np.int64,
    "int32": np.int32, "int16": np.int16, "int8": np.int8, "uint16": np.uint16, "uint8": np.uint8,
    "bool": np.bool_,
}  # fmt: skip


def extremes(dtype):
    if np.issubdtype(dtype, np.integer):
        return np.array([np.iinfo(dtype).min, 1, np.iinfo(dtype).max], dtype)
    return np.array([0, 2**-20, -1024.5]).astype(dtype)


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("echo")
    for name in TYPES:
        write(
            folder / name / "model.onnx",
            f"echo ({name}[N] x) => ({name}[N] y) {{ y = Identity(x) }}",
        )
    with Server(folder) as running:
        yield running


@pytest.mark.parametrize("name", TYPES)
def test_each_type_comes_back_exactly(echo, connect, name):
    x = extremes(TYPES[name])
    y = connect(echo).infer(name, {"x": x})["y"]
    assert y.dtype == x.dtype and y.tolist() == x.tolist()


def test_json_has_each_float_to_nine_digits(echo):
    random = np.random.default_rng(0)
    anywhere = random.normal(size=20_000) * 10.0 ** random.integers(-7, 12, 20_000)
    powers = np.float32(10.0 ** np.arange(-6, 11))
    ties = np.arange(1, 4000) / 2**11
    edges = [powers, np.nextafter(powers, 0), np.nextafter(powers, np.inf), [0, -0.0, 12, -0.5]]
    x = np.concatenate([anywhere, ties, *edges], dtype=np.float32)
    reply = echo.post("/v2/models/float/infer", *wire.http_body({"x": x}))
    written = json.loads(reply.body, parse_float=str)["outputs"][0]["data"]
    expected = [f"{number:.9g}" for number in x.tolist()]
    assert written == [text if {".", "e"} & set(text) else text + ".0" for text in expected]


@pytest.mark.parametrize("id_", ["plain", 'a "b" \\ c', "tab\t", "\x7f", "Zoë"])
def test_json_keeps_text_whole(echo, id_):
    x = {"name": "x", "datatype": "FP32", "shape": [1], "data": [1]}
    reply = echo.post("/v2/models/float/infer", json.dumps({"id": id_, "inputs": [x]}))
    assert reply.json()["id"] == id_


@pytest.mark.parametrize(
    ("name", "field"),
    [
        ("float", "fp32"),
        ("double", "fp64"),
        ("int64", "int64"),
        ("int8", "int"),
        ("uint16", "uint"),
        ("bool", "bool"),
    ],
)
def test_grpc_takes_typed_contents(echo, name, field):
    x = extremes(TYPES[name])
    request = service_pb2.ModelInferRequest(model_name=name)
    given = request.inputs.add(name="x", datatype=np_to_triton_dtype(x.dtype), shape=[3])
    getattr(given.contents, f"{field}_contents").extend(x.tolist())
    reply = over_grpc(echo.grpc, "ModelInfer", request)[1]
    assert base64.b64decode(reply["rawOutputContents"][0]) == x.tobytes()


def test_outputs_can_be_chosen(client):
    assert client.infer("add", {"A": A, "B": A}).keys() == {"SUM", "DIFF"}
    ((name, difference),) = client.infer("add", {"A": 3 * A, "B": A}, ["DIFF"]).items()
    assert name == "DIFF" and np.array_equal(difference, 3 * A - A)


def test_infinity_and_empty_tensors_survive(client):
    assert client.infer("scale", {"x": np.float32([3e38, -3e38])})["y"].tolist() == [
        np.inf,
        -np.inf,
    ]
    assert client.infer("scale", {"x": np.float32([])})["y"].shape == (0,)


def test_a_large_tensor_comes_back(server, connect):
    client = connect(server)
    x = np.arange(50_000 if client.way == "json" else 5_000_000, dtype=np.float32)
    assert np.array_equal(client.infer("scale", {"x": x})["y"], 2 * x)


def test_classification_gives_labels(client):
    classes = client.infer("add", {"A": A, "B": A}, ["SUM"], class_count=2)["SUM"]
    assert classes.astype(str).tolist() == [
        ["2.000000:3:three", "1.333333:2:two"],
        ["4.666667:3:three", "4.000000:2:two"],
    ]


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_a_request_may_be_compressed(client, algorithm):
    option = "compression_algorithm" if client.way == "grpc" else "request_compression_algorithm"
    x = np.ones(10_000, np.float32)
    assert np.array_equal(client.infer("scale", {"x": x}, **{option: algorithm})["y"], 2 * x)


def test_an_image_is_a_file_or_pixels(server, client, png, pixels):
    with tarn.Pipeline(server.repository / "picture/pipeline.yaml", "cpu") as pipeline:
        expected = pipeline.run(photo=png)
    for photo in png, pixels, pixels[None], np.frombuffer(png, np.uint8):
        outputs = client.infer("picture", {"photo": photo})
        assert np.array_equal(outputs["tensor"], np.float32(expected["tensor"]))
        assert json.loads(outputs["tiles"][0]) == expected["tiles"]


def test_json_gives_a_file_in_base64(server, png):
    photo = {
        "name": "photo",
        "datatype": "BYTES",
        "shape": [1],
        "data": [base64.b64encode(png).decode()],
    }
    outputs = server.post("/v2/models/picture/infer", {"inputs": [photo]}).json()["outputs"]
    assert len(json.loads(outputs[1]["data"][0])) == 2


def test_a_request_with_no_json_is_the_one_input(server):
    reply = server.post("/v2/models/scale/infer", A.tobytes(), {wire.JSON_LENGTH: "0"})
    assert reply.body[int(reply.headers[wire.JSON_LENGTH]) :] == (2 * A).tobytes()


@pytest.mark.skipif(IS_SANITIZED, reason="that build adds floats in another order than the library")
def test_ocr_reads_as_the_library_does(client):
    page = (OCR_DATA / "awkward/thin-strip.png").read_bytes()
    with tarn.Pipeline(CONFIG, "cpu") as pipeline:
        expected = pipeline.run(page=page)["lines"]
    assert expected and json.loads(client.infer("ocr", {"page": page})["lines"][0]) == expected


def test_parameters_override_settings(client, png):
    parameters = {"small.height": 3, "small.std": "[0.5, 1, 0.25]", "for_someone_else": True}
    plain = client.infer("picture", {"photo": png}, parameters={"small.height": 3})["tensor"]
    scaled = client.infer("picture", {"photo": png}, parameters=parameters)["tensor"]
    assert plain.shape == (1, 3, 3, 2)
    np.testing.assert_allclose(scaled, plain / np.float32([0.5, 1, 0.25])[:, None, None], rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "inputs", "options", "words"),
    [
        ("picture", {"photo": b"no image"}, {}, "JPEG"),
        ("picture", {"photo": A}, {}, "is an image"),
        (
            "picture",
            {"photo": np.zeros((3, 8, 8), np.uint8)},
            {},
            r"\[height,width,3\], not UINT8 \[3,8,8\]",
        ),
        ("picture", {"photo": np.array([b"a", b"b"], object)}, {}, "one file"),
        ("picture", {"photo": b"x"}, {"parameters": {"small.hieght": 3}}, "did you mean 'height'"),
        ("add", {"A": A, "é": A}, {}, "no input named 'é'; its inputs are 'A', 'B'"),
    ],
)
def test_a_bad_request_is_told_why(client, model, inputs, options, words):
    with pytest.raises(InferenceServerException, match=words) as refusal:
        client.infer(model, inputs, **options)
    assert refusal.value.status() == client.status(400, "INVALID_ARGUMENT")


def test_a_request_ends_at_its_time_out(client):
    with pytest.raises(InferenceServerException, match="limit of 20 ms") as refusal:
        client.infer("count", {"turns": np.int64([10**9]), "start": START}, timeout=20_000)
    assert refusal.value.status() == client.status(503, "UNAVAILABLE")


def test_many_callers_each_get_their_own_answer(server):
    client = Client(server, "grpc")
    with ThreadPoolExecutor(32) as callers:
        sums = list(
            callers.map(lambda n: client.infer("add", {"A": A + n, "B": A})["SUM"], range(300))
        )
    assert all(np.array_equal(total, A + n + A) for n, total in enumerate(sums))


def test_a_stream_is_answered_in_order_and_outlasts_a_bad_request(server):
    client, replies = Client(server, "grpc"), queue.Queue()
    client.raw.start_stream(lambda result, error: replies.put(error or result))
    requests = [
        ("count", {"turns": np.int64([50]), "start": START}),
        ("absent", {"x": A}),
        ("scale", {"x": A[1]}),
    ]
    for model, inputs in requests:
        client.raw.async_stream_infer(model, list(client.inputs(inputs)), request_id=model)
    client.raw.stop_stream()
    counted, refused, scaled = (replies.get_nowait() for _ in requests)
    assert counted.as_numpy("total").item() == 50 and "no folder 'absent'" in refused.message()
    assert scaled.get_response().id == "scale" and np.array_equal(scaled.as_numpy("y"), 2 * A[1])


def test_statistics_count_requests_and_rows(client):
    def figures():
        (report,) = client.raw.get_inference_statistics("add", **client.as_json)["model_stats"]
        counts = [
            report["inference_stats"][name].get("count", 0) for name in ("success", "fail", "queue")
        ]
        return np.array([report.get("inference_count", 0), *counts], int)

    before = figures()
    client.infer("add", {"A": A, "B": A})
    with pytest.raises(InferenceServerException):
        client.infer("add", {"A": A})
    assert (figures() - before).tolist() == [2, 1, 1, 1]


def test_a_pipelines_metadata_has_its_ports(client):
    metadata = client.raw.get_model_metadata("picture", **client.as_json)
    ports = [
        (p["name"], p["datatype"], list(map(int, p["shape"])))
        for p in metadata["inputs"] + metadata["outputs"]
    ]
    assert ports == [("photo", "BYTES", [1]), ("tensor", "FP32", [-1] * 4), ("tiles", "BYTES", [1])]
