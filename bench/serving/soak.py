"""Mixed load on both protocols, with reloads, bad requests, slow clients and hang-ups. Every answer
is checked, and between rounds the idle server's memory, threads and descriptors are read."""

import io
import itertools
import json
import random
import shutil
import socket
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import grpc
import numpy as np
from PIL import Image

import tarn
from bench.arrays import Array
from bench.paths import OCR_DATA, V4_CONFIG
from bench.serving import wire
from bench.serving.process import Server, eventually
from bench.serving.toys import scaling, write, write_toys

ROUNDS = 10
RESIDENT_SLACK_MIB = 16
TIMEOUT_SECONDS = 10
INFER = "/inference.GRPCInferenceService/ModelInfer"
ENDLESS: wire.Inputs = {"turns": np.array([10**9]), "start": np.zeros((512, 512), np.float32)}


class WrongAnswer(Exception):
    pass


def expect(holds: object, what: object) -> None:
    if not holds:
        raise WrongAnswer(str(what)[:500])


def dial(address: str) -> socket.socket:
    host, port = address.split(":")
    return socket.create_connection((host, int(port)))


class Traffic:
    """Each public method is one client's turn."""

    def __init__(self, server: Server, device: str) -> None:
        self.server = server
        self.random = random.Random(0)
        self.factors = itertools.cycle((3, 2))
        self.page = (OCR_DATA / "awkward/thin-strip.png").read_bytes()
        with tarn.Pipeline(V4_CONFIG, device) as ocr:
            self.texts = [line["text"] for line in ocr.run(page=self.page)["lines"]]

    def _numbers(self, *shape: int) -> Array:
        return np.random.default_rng(self.random.getrandbits(32)).random(shape, np.float32)

    def _grpc(
        self, channel: grpc.Channel, model: str, inputs: wire.Inputs, timeout: float | None = None
    ) -> bytes:
        return bytes(channel.unary_unary(INFER)(wire.grpc_message(model, inputs), timeout))

    def batched_by_grpc(self) -> None:
        with grpc.insecure_channel(
            self.server.grpc, [("grpc.use_local_subchannel_pool", 1)]
        ) as channel:
            for _ in range(10):
                a, b = self._numbers(2, self.random.randint(1, 8), 4)
                reply = self._grpc(channel, "add", {"A": a, "B": b})
                expect((a + b).tobytes() in reply and (a - b).tobytes() in reply, "a sum")

    def reloaded_by_http(self) -> None:
        x = self._numbers(self.random.choice((10, 1000, 300_000)))
        reply = self.server.post(
            "/v2/models/scale/infer", *wire.http_body({"x": x}, binary_data_output=True)
        )
        expect(reply.body.endswith(((2 * x).tobytes(), (3 * x).tobytes())), reply.body)

    def picture_by_run(self) -> None:
        shade, file = self.random.randrange(256), io.BytesIO()
        Image.new("L", (16, 8), shade).save(file, "PNG")
        reply = self.server.post(
            f"/run/picture?small.width=3&priority={self.random.randint(0, 3)}", file.getvalue()
        )
        tensor = np.array(reply.json().get("tensor", 0.0))
        expect(
            tensor.shape == (1, 3, 2, 3) and np.abs(tensor * 255 - shade).max() < 0.01, reply.body
        )

    def ocr(self) -> None:
        reply = self.server.post("/v2/models/ocr/infer", *wire.http_body({"page": self.page}))
        expect(reply.status == 200, reply.body)
        expect(
            [line["text"] for line in json.loads(reply.json()["outputs"][0]["data"][0])]
            == self.texts,
            reply.body,
        )

    def bad_requests(self) -> None:
        body, headers = wire.http_body({"x": self._numbers(50)})
        cut = self.server.post(
            "/v2/models/scale/infer", body[: self.random.randrange(len(body))], headers
        )
        expect(cut.status == 400, cut.body)
        expect(
            self.server.post("/run/ocr", self.random.randbytes(500)).status == 400,
            "noise as an image",
        )
        expect(self.server.post("/run/ocr", bytes(5 << 20)).status == 413, "a large body")
        for address, start in (self.server.http, b""), (self.server.grpc, wire.HTTP2_PREFACE):
            with dial(address) as connection:
                connection.sendall(start + self.random.randbytes(200))

    def hang_ups(self) -> None:
        request = wire.http_request("/v2/models/count/infer", *wire.http_body(ENDLESS))
        with dial(self.server.http) as connection:
            connection.sendall(request[: self.random.choice((40, 5000, len(request)))])
            time.sleep(self.random.random() * 0.05)
        with grpc.insecure_channel(self.server.grpc) as channel, suppress(grpc.RpcError):
            expect(
                not self._grpc(channel, "count", ENDLESS, self.random.random() * 0.05),
                "an endless count ended",
            )

    def slow_clients(self) -> None:
        """One trickles its request, one never takes its reply, and one never ends its message."""
        request = wire.http_request(
            "/v2/models/scale/infer", *wire.http_body({"x": self._numbers(500_000)})
        )
        with (
            dial(self.server.http) as trickler,
            dial(self.server.http) as deaf,
            dial(self.server.grpc) as mute,
        ):
            deaf.sendall(request)
            mute.sendall(
                wire.HTTP2_PREFACE
                + wire.grpc_call(1, "ModelInfer", wire.prefixed(bytes(99))[:9], False)
            )
            with suppress(OSError):
                for i in range(self.random.choice((3, 6 * TIMEOUT_SECONDS))):
                    trickler.send(request[i : i + 1])
                    time.sleep(0.2)

    def changes(self) -> None:
        write(self.server.repository / "scale/model.onnx", scaling(next(self.factors)))
        self.server.reread()
        for action in "unload", "load":
            expect(self.server.post(f"/v2/repository/models/spare/{action}").status == 200, action)
        expect(
            self.server.get("/status").status == self.server.get("/metrics").status == 200,
            "a report",
        )
        time.sleep(1)


def run_round(traffic: Traffic, seconds: float) -> Counter[str]:
    clients: list[Callable[[], None]] = [
        getattr(traffic, name) for name in dir(Traffic) if name[0] != "_"
    ]
    end = time.monotonic() + seconds

    def keep_going(client: Callable[[], None]) -> Counter[str]:
        turns: Counter[str] = Counter()
        while time.monotonic() < end:
            client()
            turns[client.__name__] += 1
            time.sleep(0.05)
        return turns

    with ThreadPoolExecutor(len(clients)) as threads:
        return sum(threads.map(keep_going, clients), Counter())


def soak(folder: Path, device: str, minutes: float) -> bool:
    repository = write_toys(folder / "soak")
    write(repository / "spare/model.onnx", scaling(9))
    (repository / "ocr").mkdir()
    shutil.copy(V4_CONFIG, repository / "ocr/pipeline.yaml")
    options = (
        "--allow-control",
        "--timeout",
        TIMEOUT_SECONDS,
        "--max-body",
        "4MiB",
        "--budget",
        "256MiB",
        "--poll",
        5000,
    )
    turns: Counter[str] = Counter()
    figures = []
    with Server(repository, *options, device=device) as server:
        traffic = Traffic(server, device)
        for number in range(1, ROUNDS + 1):
            turns += run_round(traffic, minutes * 60 / ROUNDS)
            eventually(lambda: server.metric("server_open_requests") == 1)
            time.sleep(6)  # Idle threads end, and refused clients' sockets are closed.
            # Counted before asking for a metric, since the server closes that socket a little late.
            threads, descriptors = server.figure("Threads"), server.descriptors()
            outside_pool = server.figure("VmRSS") / 1024 - (
                server.metric("pool_held_bytes") / 2**20 if device == "cpu" else 0
            )
            figures.append((outside_pool, threads, descriptors))
            print(
                "round {}: {:.1f} MiB beside the pool, {} threads, {} descriptors".format(
                    number, *figures[-1]
                ),
                flush=True,
            )
        answered, cancelled = (
            server.metric("requests_total", status=s) for s in ("ok", "cancelled")
        )
    print(f"Turns, none with a wrong answer: {dict(turns)}")
    print(f"Since their last loads, models answered {answered:.0f} and cancelled {cancelled:.0f}")
    # The first rounds fill caches and the allocator's arenas.
    growth = np.max(figures[ROUNDS // 2 :], axis=0) - np.max(figures[1 : ROUNDS // 2], axis=0)
    print("The second half's peaks, less the first's:", end=" ")
    print("{:+.1f} MiB, {:+.0f} threads, {:+.0f} descriptors".format(*growth))
    return bool(growth[0] <= RESIDENT_SLACK_MIB and growth[1] <= 0 and growth[2] <= 0 and cancelled)
