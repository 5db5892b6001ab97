"""The token, origins, limits, clients that misbehave, and draining."""

import gzip
import io
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pytest
from conftest import IS_SANITIZED, Client
from PIL import Image
from tritonclient.utils import InferenceServerException

from bench.paths import SERVER
from bench.serving import wire
from bench.serving.process import Server, eventually
from bench.serving.toys import write

ONE = {"x": np.float32([1])}
START = np.zeros((512, 512), np.float32)
ENDLESS = {"turns": np.int64([10**9]), "start": START}


def dial(address, data=b""):
    host, port = address.split(":")
    connection = socket.create_connection((host, int(port)), timeout=60)
    connection.sendall(data)
    return connection


def infer_request(model, inputs):
    return wire.http_request(
        f"/v2/models/{model}/infer", *wire.http_body(inputs, binary_data_output=True)
    )


def is_idle(server):
    return server.metric("server_open_requests") == 1  # The request for the metrics.


def test_it_listens_on_loopback_and_will_not_share_a_port(server):
    assert server.http.startswith("127.0.0.1:") and server.grpc.startswith("127.0.0.1:")
    command = [SERVER, server.repository, "--port", server.http.split(":")[1], "--grpc-port", "0"]
    assert (
        "Address already in use"
        in subprocess.run(command, capture_output=True, text=True, timeout=60).stderr
    )


def test_a_token_can_be_required(repository, connect):
    token = write(repository.parent / "token", "\ufeffs3cret\r\n")
    with Server(repository, "--token-file", token) as server:
        client = connect(server)
        assert client.raw.is_server_live() and client.raw.is_server_ready()
        large = list(
            client.inputs(
                {"x": np.zeros(100_000 if client.way == "json" else 4_000_000, np.float32)}
            )
        )
        for headers, words in ({}, "needs a token"), ({"authorization": "Bearer s3cre"}, "wrong"):
            with pytest.raises(InferenceServerException, match=words) as refusal:
                client.raw.infer("scale", large, headers=headers)
            assert refusal.value.status() == client.status(401, "UNAUTHENTICATED")
        assert (
            client.raw.infer("scale", large, headers={"authorization": "bearer s3cret"})
            .as_numpy("y")
            .size
        )
        assert {server.get(path).status for path in ("/metrics", "/status", "/v2", "/absent")} == {
            401
        }


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://localhost:1", "Host": "localhost:1"}, 200),
        ({"Origin": "http://localhost:2", "Host": "localhost:1"}, 403),
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "no-cors"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"}, 200),
        ({"Origin": "http://rebound.example", "Host": "rebound.example"}, 403),
        ({"User-Agent": "Mozilla/5.0", "Host": "rebound.example"}, 403),
        ({"User-Agent": "curl/8", "Host": "models.example"}, 200),
    ],
)
def test_a_browsers_request_must_come_from_this_server(server, headers, status):
    assert server.get("/status", headers).status == status


def test_an_origin_can_be_named(repository, png):
    with Server(repository, "--origin", "https://ocr.example/") as server:
        assert server.post("/run/picture", png, {"Origin": "https://ocr.example"}).status == 200
        assert server.post("/run/picture", png, {"Origin": "https://ocr.example.org"}).status == 403


def test_a_pdf_needs_allowing(server, pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PDF")
    refusal = server.post("/run/picture", file.getvalue())
    assert refusal.status == 400 and "has not allowed those" in refusal.json()["error"]


@pytest.mark.skipif(IS_SANITIZED, reason="libvips is not clean under the sanitizers")
def test_a_page_of_a_pdf_is_read_when_allowed(repository, pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(
        file, "PDF", save_all=True, append_images=[Image.new("RGB", (8, 8), "white")]
    )
    with Server(repository, "--allow-pdf") as server:
        answer = server.post("/run/picture?page=2&dpi=72", file.getvalue()).json()
        assert len(answer["tiles"]) == 1 and np.min(answer["tensor"]) > 0.98


def test_a_body_has_a_limit(repository, connect):
    with Server(repository, "--max-body", "100KiB") as server:
        client = connect(server)
        with pytest.raises(InferenceServerException, match="--max-body") as refusal:
            client.infer(
                "scale", {"x": np.zeros(100_000 if client.way == "json" else 4_000_000, np.float32)}
            )
        assert refusal.value.status() == client.status(413, "RESOURCE_EXHAUSTED")
        assert client.infer("scale", ONE)["y"] == 2


def test_a_body_is_limited_however_it_comes(repository):
    with Server(repository, "--max-body", "100KiB", "--max-memory", "1MiB") as server:
        with dial(
            server.http, wire.http_request("/run/picture", b"", {"Content-Length": str(10**12)})
        ) as announced:
            assert announced.recv(100).startswith(b"HTTP/1.1 413")
        chunked = b"POST /run/picture HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"
        with dial(server.http, chunked + b"fffffff\r\n" + bytes(200_000)) as endless:
            assert endless.recv(100).startswith(b"HTTP/1.1 413")
        assert server.post("/run/picture", iter([bytes(50_000)] * 50)).status == 413
        assert (
            server.post(
                "/run/picture", gzip.compress(bytes(10**7)), {"Content-Encoding": "gzip"}
            ).status
            == 413
        )
        assert (
            "--max-memory"
            in server.post("/v2/models/add/infer", b'{"inputs":[' + b"{}," * 30_000).json()["error"]
        )


def test_open_requests_share_a_limit_of_memory(repository, connect):
    large = {"x": np.zeros(400_000, np.float32)}
    with Server(repository, "--max-memory", "6MiB") as server, ExitStack() as hoarders:
        for _ in range(3):
            hoarders.enter_context(dial(server.http, infer_request("scale", large)[:-1]))
        eventually(lambda: server.metric("server_request_bytes") > 4_800_000)
        client = connect(server)
        with pytest.raises(InferenceServerException, match="--max-memory") as refusal:
            client.infer("scale", large)
        assert refusal.value.status() == client.status(503, "UNAVAILABLE")
        hoarders.close()
        eventually(lambda: is_idle(server))
        assert client.infer("scale", {"x": large["x"][:40_000]})["y"].size


@pytest.mark.parametrize("poll", [0, 100_000])
def test_a_reply_that_outgrows_that_limit_fails_alone(repository, connect, poll):
    """A server that stays awake sends gRPC's headers before it knows that the reply will fit."""
    spread = "spread (float[1] x, int64[1] size) => (float[N] y) { y = Expand(x, size) }"
    write(repository / "spread/model.onnx", spread)
    with Server(repository, "--max-memory", "6MiB", "--poll", poll) as server:
        client = connect(server)
        for _ in range(3):
            with pytest.raises(InferenceServerException, match="--max-memory"):
                client.infer("spread", ONE | {"size": np.int64([4_000_000])})
            assert client.infer("spread", ONE | {"size": np.int64([3])})["y"].tolist() == [1, 1, 1]


def test_a_full_queue_refuses_and_leaving_cancels(repository):
    with Server(repository, "--queue", 1) as server, ExitStack() as clients:
        for _ in range(40):
            clients.enter_context(dial(server.http, infer_request("count", ENDLESS)))
        eventually(lambda: server.metric("requests_total", status="busy"))
        refusal = server.post("/v2/models/count/infer", *wire.http_body(ENDLESS))
        assert (
            refusal.status == 503
            and refusal.headers["Retry-After"]
            and "queue is full" in refusal.json()["error"]
        )
        clients.close()
        eventually(lambda: is_idle(server))
        assert server.metric("requests_total", status="cancelled") >= 2
        assert server.metric("requests_total", status="timed_out") == 0


def test_a_grpc_client_that_gives_up_cancels(server):
    before = server.metric("requests_total", pipeline="count", status="cancelled")
    client = Client(server, "grpc")
    call = client.raw.async_infer("count", list(client.inputs(ENDLESS)), lambda result, error: None)
    eventually(lambda: server.metric("requests_in_flight", pipeline="count"))
    call.cancel()
    eventually(
        lambda: server.metric("requests_total", pipeline="count", status="cancelled") == before + 1
    )


def test_slow_clients_are_cut_off(repository):
    large = {"x": np.zeros(8_000_000, np.float32)}
    unfinished = wire.HTTP2_PREFACE + wire.grpc_call(
        1, "ModelInfer", wire.prefixed(bytes(999))[:9], ends=False
    )
    with Server(repository, "--timeout", 1) as server, ExitStack() as stack:
        eventually(lambda: is_idle(server))
        descriptors = server.descriptors()
        tricklers = [
            dial(server.http, b"GET /"),
            dial(server.http, infer_request("scale", large)[:1000]),
        ]
        silent = [
            dial(server.grpc),
            dial(server.grpc, unfinished),
            dial(server.http, infer_request("scale", large)),
        ]
        for connection in tricklers + silent:
            stack.enter_context(connection)

        def trickle():
            for connection in tricklers:
                with suppress(OSError):
                    connection.send(b"a")
            return server.descriptors() <= descriptors

        time.sleep(0.5)
        eventually(trickle)
        eventually(lambda: is_idle(server))


def test_connections_past_the_limit_wait(repository):
    with Server(repository, "--connections", 2) as server:
        for address, hello in (
            (server.http, b"GET /v2 HTTP/1.1\r\nHost: a\r\n\r\n"),
            (server.grpc, wire.HTTP2_PREFACE),
        ):
            with dial(address, hello) as first, dial(address, hello) as second:
                assert first.recv(9) and second.recv(9)
                with dial(address, hello) as third:
                    third.settimeout(0.5)
                    with pytest.raises(TimeoutError):
                        third.recv(9)
                    first.close()
                    third.settimeout(60)
                    assert third.recv(9)


@pytest.mark.parametrize("unsent", [1, 60, 200])
def test_a_client_that_leaves_with_its_last_bytes_is_not_held_until_the_time_out(
    repository, unsent
):
    with Server(repository, "--timeout", 86400) as server:
        before = server.descriptors()
        server.process.send_signal(signal.SIGSTOP)
        dial(server.http, infer_request("scale", ONE)[:-unsent]).close()
        server.process.send_signal(signal.SIGCONT)
        assert server.get("/v2").status == 200
        eventually(lambda: server.descriptors() <= before)


def test_every_thread_sleeps_once_a_lone_caller_has_gone_quiet(repository, connect):
    with Server(repository, "--poll", 100_000) as server:
        client = connect(server)
        for _ in range(20):
            assert client.infer("scale", ONE)["y"] == 2
        tasks = Path(f"/proc/{server.process.pid}/task")

        def all_sleep():
            with suppress(OSError):  # A thread may end meanwhile.
                return all("State:\tS" in (task / "status").read_text() for task in tasks.iterdir())

        eventually(all_sleep)


def test_sigterm_finishes_open_requests(repository):
    turns = 300 if IS_SANITIZED else 3000  # It must end within the server's time-out.
    some = {"turns": np.int64([turns]), "start": START}
    with Server(repository) as server, ThreadPoolExecutor(2) as callers:
        streaming = Client(server, "grpc").raw
        streaming.start_stream(lambda result, error: None)
        request = infer_request("scale", ONE)
        with dial(server.http, request[:-1]) as uploading:
            counting = callers.submit(Client(server, "grpc").infer, "count", some)
            eventually(lambda: counting.done() or server.metric("requests_in_flight"))
            server.process.terminate()
            eventually(lambda: server.logged("draining"))
            with pytest.raises(ConnectionRefusedError):
                dial(server.http)
            uploading.sendall(request[-1:])
            assert uploading.makefile("rb").read().endswith(np.float32(2).tobytes())
        assert counting.result()["total"] == turns
        assert server.process.wait(60) == 0 and not server.logged("giving up")
        streaming.close()


def test_a_second_sigterm_cancels_what_is_left(repository):
    with Server(repository) as server, dial(server.http, infer_request("count", ENDLESS)):
        eventually(lambda: server.metric("requests_in_flight"))
        server.process.terminate()
        eventually(lambda: server.logged("draining"))
        server.process.terminate()
        assert server.process.wait(30) == 0
