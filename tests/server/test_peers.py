"""Beside a real Triton, and under perf_analyzer. `./dev peers` fetches both and runs these."""

import base64
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

import pytest
from conversation import GRPC, HTTP, over_grpc, over_http

from bench.paths import OCR_DATA
from bench.serving import wire
from bench.serving.process import ask, eventually
from bench.serving.toys import ADD_CONFIG, write, write_toys

pytestmark = pytest.mark.skipif("TARN_PEERS" not in os.environ, reason="./dev peers runs this")

# The wheel's Triton has only the Python back end.
MODEL = """
import sys
sys.path.insert(0, %r)
import triton_python_backend_utils as triton

class TritonPythonModel:
    def execute(self, requests):
        return [self.answer(request) for request in requests]

    def answer(self, request):
        a, b = (triton.get_input_tensor_by_name(request, name).as_numpy() for name in "AB")
        return triton.InferenceResponse([triton.Tensor("SUM", a + b), triton.Tensor("DIFF", a - b)])
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


@pytest.fixture(scope="module")
def triton(tmp_path_factory):
    packages = Path(os.environ["TARN_PEERS"], "triton")
    home, work = packages / "pytriton/tritonserver", tmp_path_factory.mktemp("triton")
    backend = shutil.copytree(home / "backends", work / "backends") / "python"
    shutil.copytree(
        home / "python_backend_stubs/{}.{}".format(*sys.version_info), backend, dirs_exist_ok=True
    )
    repository = write_toys(work / "repository")
    write(repository / "add/1/model.py", MODEL % str(packages))
    write(
        repository / "add/config.pbtxt",
        f'backend: "python" instance_group {{kind: KIND_CPU}} {ADD_CONFIG}',
    )
    http, grpc = free_port(), free_port()
    options = (
        f"--http-address 127.0.0.1 --grpc-address 127.0.0.1 --http-port {http} --grpc-port {grpc}"
    )
    options += " --allow-metrics false --exit-on-error false"
    command = [
        home / "bin/tritonserver",
        "--model-repository",
        repository,
        "--backend-directory",
        backend.parent,
    ]
    libraries = f"{sysconfig.get_config_var('LIBDIR')}:{packages}/nvidia_pytriton.libs"
    environment = os.environ | {"LD_LIBRARY_PATH": libraries}

    def is_ready():
        with suppress(OSError):
            return ask(f"127.0.0.1:{http}", "GET", "/v2/models/add/ready").status == 200

    with subprocess.Popen(
        command + options.split(), env=environment, start_new_session=True
    ) as process:
        try:
            eventually(is_ready)
            yield f"127.0.0.1:{http}", f"127.0.0.1:{grpc}"
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def but_for_platform(answer):
    return answer | {"platform": None}


@pytest.mark.parametrize("name", HTTP)
def test_triton_answers_http_alike(server, triton, name):
    expected, *request = HTTP[name]
    status, answer, data = over_http(triton[0], *request)
    assert status == expected
    if status == 200:
        _, own_answer, own_data = over_http(server.http, *request)
        assert (but_for_platform(own_answer), own_data) == (but_for_platform(answer), data)


@pytest.mark.parametrize("name", GRPC)
def test_triton_answers_grpc_alike(server, triton, name):
    expected, *request = GRPC[name]
    status, answer = over_grpc(triton[1], *request)
    assert status == expected
    if status == "OK":
        assert but_for_platform(over_grpc(server.grpc, *request)[1]) == but_for_platform(answer)


@pytest.mark.parametrize("protocol", ["http", "grpc", "grpc --streaming"])
@pytest.mark.parametrize("model", ["add", "picture"])
def test_perf_analyzer_measures(server, tmp_path, protocol, model):
    packages = Path(os.environ["TARN_PEERS"], "analyzer")
    address = server.http if protocol == "http" else server.grpc
    options = f"-m {model} -u {address} -i {protocol} --concurrency-range 4 -p 300 -s 999"
    if model == "picture":
        photo = base64.b64encode(
            wire.described((OCR_DATA / "awkward/plain.png").read_bytes())[2]
        ).decode()
        write(tmp_path / "input.json", json.dumps({"data": [{"photo": {"b64": photo}}]}))
        options += f" --input-data {tmp_path}/input.json"
    failed = server.metric("requests_total", status="bad_input")
    environment = os.environ | {"LD_LIBRARY_PATH": str(packages / "nvidia/cuda_runtime/lib")}
    report = subprocess.check_output(
        [packages / "bin/perf_analyzer", *options.split()], env=environment, text=True, timeout=120
    )
    print(report)
    assert float(re.search(r"Throughput: (\S+) infer/sec", report)[1]) > 0
    assert int(re.search(r"Successful request count: (\d+)", report)[1]) > 0
    assert server.metric("requests_total", status="bad_input") == failed
