"""A tarn-server on free ports of loopback, for tests and benchmarks."""

import http.client
import json
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.paths import SERVER

PATIENCE_SECONDS = 120


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)


def ask(
    address: str, method: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None
) -> Reply:
    """One HTTP request on a connection of its own. A dict is sent as JSON."""
    connection = http.client.HTTPConnection(address, timeout=PATIENCE_SECONDS)
    try:
        connection.request(
            method, path, json.dumps(body) if isinstance(body, dict) else body, headers or {}
        )
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read())
    finally:
        connection.close()


def eventually(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError("it did not come to pass")
        time.sleep(0.02)


class Server:
    """As a context, it must still be running at the end, and then drain and exit with 0."""

    def __init__(
        self, repository: Path, *options: object, device: str = "cpu", program: Path = SERVER
    ) -> None:
        self.repository = repository
        self.log: list[str] = []
        command = [program, repository, "--port", 0, "--grpc-port", 0, "--device", device, *options]
        self.process = subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True)
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()
        eventually(lambda: self.logged("listening on") or not self._reader.is_alive())
        found = re.search(r"listening on http://(\S+), and for gRPC on (\S+)", "".join(self.log))
        if not found:
            raise RuntimeError("the server did not start:\n" + "".join(self.log))
        self.http, self.grpc = found.groups()

    def _read_log(self) -> None:
        for line in self.process.stderr or ():
            self.log.append(line)

    def logged(self, text: str) -> int:
        return sum(text in line for line in self.log)

    def get(self, path: str, headers: Mapping[str, str] | None = None) -> Reply:
        return ask(self.http, "GET", path, None, headers)

    def post(self, path: str, body: Any = None, headers: Mapping[str, str] | None = None) -> Reply:
        return ask(self.http, "POST", path, body, headers)

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples that have these labels."""
        wanted = [f'{key}="{value}"' for key, value in labels.items()]
        lines = self.get("/metrics").body.decode().splitlines()
        samples = [line for line in lines if re.match(rf"tarn_{name}[ {{]", line)]
        return sum(float(line.split()[-1]) for line in samples if all(w in line for w in wanted))

    def reread(self) -> None:
        before = self.logged("serving ")
        self.process.send_signal(signal.SIGHUP)
        eventually(lambda: self.logged("serving ") > before)

    def figure(self, name: str) -> int:
        """A number from the process's status, such as Threads, or VmRSS in KiB."""
        return int(
            Path(f"/proc/{self.process.pid}/status").read_text().split(f"{name}:")[1].split()[0]
        )

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        try:
            status = self.process.wait(PATIENCE_SECONDS)
        finally:
            self.process.kill()
        self._reader.join()
        if status:
            raise RuntimeError(f"the server exited with {status}:\n" + "".join(self.log[-80:]))
