"""These tests use tarn-server from outside. $TARN_SERVER may name a build with a sanitizer."""

import io
import os
import shutil

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from PIL import Image
from tritonclient.utils import np_to_triton_dtype

from bench.paths import CONFIG
from bench.serving.process import Server
from bench.serving.toys import write_toys

IS_SANITIZED = "TARN_SERVER" in os.environ


class Client:
    """tritonclient on one protocol, with tensors as binary data or as JSON."""

    def __init__(self, server, way):
        self.way = way
        self.module = tritonclient.grpc if way == "grpc" else tritonclient.http
        self.raw = self.module.InferenceServerClient(server.grpc if way == "grpc" else server.http)
        self.as_json = {"as_json": True} if way == "grpc" else {}

    def inputs(self, values):
        for name, value in values.items():
            array = np.array([value], object) if isinstance(value, bytes) else value
            given = self.module.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
            as_text = self.way == "json" and array.dtype not in (object, np.float16)
            yield given.set_data_from_numpy(array, **({"binary_data": False} if as_text else {}))

    def infer(self, model, values, outputs=None, class_count=0, **options):
        if self.way == "json" and not outputs:
            outputs = [port["name"] for port in self.raw.get_model_metadata(model)["outputs"]]
        form = {"binary_data": False} if self.way == "json" else {}
        wanted = outputs and [
            self.module.InferRequestedOutput(name, class_count=class_count, **form)
            for name in outputs
        ]
        result = self.raw.infer(model, list(self.inputs(values)), outputs=wanted, **options)
        return {
            port["name"]: result.as_numpy(port["name"])
            for port in result.get_response(**self.as_json)["outputs"]
        }

    def status(self, http, grpc):
        return f"StatusCode.{grpc}" if self.way == "grpc" else str(http)


@pytest.fixture
def repository(tmp_path):
    return write_toys(tmp_path / "repository")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The toys and OCR, for tests that change nothing."""
    folder = write_toys(tmp_path_factory.mktemp("repository"))
    (folder / "ocr").mkdir()
    shutil.copy(CONFIG, folder / "ocr/pipeline.yaml")
    with Server(folder, "--poll", 5000) as running:
        yield running


@pytest.fixture(params=["binary", "json", "grpc"])
def connect(request):
    clients = []
    yield lambda server: clients.append(Client(server, request.param)) or clients[-1]
    for client in clients:
        client.raw.close()


@pytest.fixture
def client(server, connect):
    return connect(server)


@pytest.fixture(scope="session")
def pixels():
    return np.random.default_rng(0).integers(0, 256, (8, 16, 3), np.uint8)


@pytest.fixture(scope="session")
def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()
