"""examples/service, over loopback. gate_step.c lets these tests hold requests, so none is timed."""

import ctypes.util
import io
import json
import re
import select
import signal
import socket
import statistics
import struct
import subprocess
import time
from contextlib import ExitStack
from http.client import HTTPConnection
from pathlib import Path

import pytest
from PIL import Image

from bench.ocr import read_images, texts_of
from bench.paths import CONFIG, HOME, OCR_DATA

SERVICE = HOME / "bin/service"
GATED = (
    "bazel-bin/tests/shipping/gated_service"  # As it was last built, with or without a sanitizer.
)
STRIP = OCR_DATA / "awkward/thin-strip.png"
IMAGE = STRIP.read_bytes()
GATE_CONFIG = """
version: 1
inputs: {page: image}
steps: {gate: {op: test.gate, from: page, says: %s}}
outputs: {label: gate.label}
"""
PATIENCE = 120


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def answer(connection):
    response = connection.getresponse()
    return response.status, json.loads(response.read())


class Service(ExitStack):
    """Leaving it stops the program, whose exit status also reports for the sanitizers."""

    def __init__(self, program, config, *options):
        super().__init__()
        self.config, self.expected_status = config, 0
        command = [program, config, "--port=0", "--device=cpu", *options]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self.process = self.enter_context(subprocess.Popen(command, bufsize=0, **pipes))
        self.callback(self.process.kill)
        self.push(self.stop)
        self.port = int(self.await_log(r"listening on http://127\.0\.0\.1:(\d+)")[1])
        self.url = f"http://127.0.0.1:{self.port}"

    def stop(self, failure, *_):
        if not failure:
            self.process.terminate()
            assert self.process.wait(PATIENCE) == self.expected_status, self.process.stderr.read()

    def await_log(self, pattern):
        seen = ""
        while line := self.process.stderr.readline().decode():
            if found := re.search(pattern, line):
                return found
            seen += line
        raise AssertionError(f"the service ended after: {seen}")

    def signal(self, number, pattern):
        self.process.send_signal(number)
        return self.await_log(pattern)

    def connect(self):
        return HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def send(self, body=IMAGE, method="POST", path="/run", headers=None):
        connection = self.connect()
        connection.request(method, path, body, headers or {})
        return connection

    def get(self, path):
        return self.send(None, "GET", path)

    def metrics(self):
        return self.get("/metrics").getresponse().read().decode()

    def await_open_requests(self, count):
        """The scrape is itself one."""
        until(lambda: f"\nservice_open_requests {count + 1}\n" in self.metrics())

    def await_queued(self, count):
        until(
            lambda: re.search(
                rf"^tarn_requests_queued{{.*}} {count}$", self.metrics(), re.MULTILINE
            )
        )

    def hold(self):
        connection = self.send()
        assert select.select([self.process.stdout], [], [], PATIENCE)[0]
        assert self.process.stdout.read(1) == b"!"
        return connection

    def let_go(self, status=0):
        self.process.stdin.write(bytes([status]))

    def run(self):
        connection = self.hold()
        self.let_go()
        return answer(connection)

    def begin_upload(self, length):
        return self.send(IMAGE[:1], headers={"Content-Length": str(length)})


@pytest.fixture
def start(tmp_path):
    (tmp_path / "gate.yaml").write_text(GATE_CONFIG % "old")
    with ExitStack() as stack:
        yield lambda *options: stack.enter_context(Service(GATED, tmp_path / "gate.yaml", *options))


@pytest.fixture
def service(start):
    return start(f"--timeout={PATIENCE}")


def test_it_reads_an_image_as_the_command_does():
    with Service(SERVICE, CONFIG) as service:
        status, outputs = answer(service.send())
    assert (status, texts_of(outputs)) == (200, texts_of(read_images([STRIP], "cpu")[0]))
    assert texts_of(outputs)


def test_it_listens_on_loopback_alone(service):
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    ours = [row[1] for row in rows if row[3] == "0A" and row[1].endswith(f":{service.port:04X}")]
    assert ours == [f"0100007F:{service.port:04X}"]


def test_health_and_metrics_answer_while_a_request_runs(service):
    service.run()
    assert answer(service.send(b"text"))[0] == 400
    held = service.hold()
    assert answer(service.get("/healthz")) == (200, {"status": "ok"})
    metrics = service.metrics()
    assert 'service_responses_total{code="200"} 2\n' in metrics
    assert 'service_responses_total{code="400"} 1\n' in metrics
    assert re.search(r"^tarn_pool_\w+\{.*cpu", metrics, re.MULTILINE)
    service.let_go()
    assert answer(held) == (200, {"label": "old"})


def test_each_status_has_its_code_and_keeps_its_message(service):
    codes = {1: 400, 2: 500, 3: 500, 4: 422, 5: 422, 6: 422, 7: 503, 8: 503, 9: 504, 11: 503}
    for status, code in codes.items():
        held = service.hold()
        service.let_go(status)
        response = held.getresponse()
        assert response.status == code
        assert response.getheader("Retry-After") == ("1" if code == 503 else None)
        assert 'a "quoted" \\ <reason>' in json.loads(response.read())["error"]


def test_a_lost_device_ends_the_process(service):
    held = service.hold()
    service.let_go(10)
    assert answer(held)[0] == 503
    service.expected_status = service.process.wait(PATIENCE)
    assert service.expected_status == 1


def test_a_wrong_request_is_told_why(service):
    form = {"Content-Type": "multipart/form-data; boundary=x"}
    for request, code, message in [
        ({"body": b""}, 400, "empty"),
        ({"body": b"<html>"}, 400, "not a JPEG or PNG"),
        ({"body": IMAGE[:100]}, 400, "PNG"),
        ({"headers": form}, 415, "--data-binary"),
        ({"path": "/"}, 404, "/run"),
        ({"method": "GET", "body": None}, 405, "method"),
        ({"path": "/healthz"}, 405, "method"),
    ]:
        status, body = answer(service.send(**request))
        assert status == code
        assert message in body["error"]
    assert service.run() == (200, {"label": "old"})


@pytest.mark.skipif(not ctypes.util.find_library("vips"), reason="libvips is not installed")
def test_a_pdf_and_a_file_of_several_pages_are_refused(service):
    def saved(form, count):
        file, page = io.BytesIO(), Image.open(STRIP).convert("RGB")
        page.save(file, form, save_all=True, append_images=[page.copy()] * (count - 1))
        return file.getvalue()

    for body, message in [(saved("TIFF", 2), "2 pages"), (saved("PDF", 1), "PDF")]:
        status, refusal = answer(service.send(body))
        assert status == 400
        assert message in refusal["error"]
    service.let_go()
    assert answer(service.send(saved("TIFF", 1))) == (200, {"label": "old"})


def test_a_body_may_reach_the_limit_and_not_pass_it(start):
    service = start(f"--max-body={len(IMAGE)}")
    refusal = (413, {"error": f"the body is over the limit of {len(IMAGE)} bytes"})
    assert service.run()[0] == 200
    assert answer(service.begin_upload(len(IMAGE) + 1)) == refusal
    assert answer(service.begin_upload(1 << 60)) == refusal
    assert answer(service.send(iter([IMAGE, b"."]))) == refusal
    service.let_go()
    assert answer(service.send(iter([IMAGE[:9], IMAGE[9:]])))[0] == 200


def test_a_full_queue_answers_busy_and_the_rest_are_served(start):
    service = start("--jobs=1", "--queue=1", f"--timeout={PATIENCE}")
    held = service.hold()
    others = [service.send(), service.send()]
    until(lambda: 'service_responses_total{code="503"} 1\n' in service.metrics())
    service.let_go()
    service.let_go()
    assert answer(held)[0] == 200
    assert sorted(answer(other)[0] for other in others) == [200, 503]


def test_a_connection_past_the_limit_waits_for_another_to_close(start):
    service = start("--connections=1", "--timeout=2")
    idle = service.get("/healthz")
    assert answer(idle)[0] == 200
    assert answer(service.get("/healthz"))[0] == 200
    idle.sock.setblocking(False)
    assert idle.sock.recv(1) == b""


def test_a_request_that_waits_past_its_time_is_not_run(start):
    service = start("--jobs=1", "--timeout=2")
    held = service.hold()
    late = service.send()
    service.await_open_requests(2)
    for _ in range(2):  # The service's own clock: it closes a silent connection after a timeout.
        assert service.begin_upload(2).sock.recv(1) == b""
    service.let_go()
    assert answer(late)[0] == 504
    held.close()


def test_an_upload_that_trickles_is_cut_off(start):
    service = start("--timeout=1")
    upload = service.begin_upload(1 << 20)
    with pytest.raises(ConnectionError):
        until(lambda: upload.send(b"."))


def test_a_client_that_leaves_costs_nothing(service):
    service.begin_upload(len(IMAGE)).close()
    service.hold().close()
    service.let_go()
    service.await_open_requests(0)
    assert service.run()[0] == 200


def cancelled(service):
    found = re.search(
        r'^tarn_requests_total{.*"cancelled"} (\d+)$', service.metrics(), re.MULTILINE
    )
    return int(found[1]) if found else 0


@pytest.mark.parametrize("resets", [False, True])
def test_the_request_of_a_client_that_leaves_is_cancelled(start, resets):
    service = start("--jobs=1", f"--timeout={PATIENCE}")
    held, leaving, staying = service.hold(), service.send(), service.send()
    service.await_queued(2)
    leaving.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", resets, 0))
    leaving.close()
    service.await_open_requests(2)
    assert cancelled(service) == 1
    service.let_go()
    service.let_go()
    assert answer(held)[0] == answer(staying)[0] == 200


def test_a_setting_in_the_query_is_refused_and_other_parameters_are_ignored(service):
    for query, name in [
        ("gate.says=new", "gate.says"),
        ("id=7&lines%2Ethreshold", "lines.threshold"),
        ("%FF%22.x=1", '?".x'),
    ]:
        status, body = answer(service.send(path=f"/run?{query}"))
        assert status == 400
        assert f"'{name}' looks like STEP.SETTING" in body["error"]
    service.let_go()
    ignored = "/run?file=scan.png&v1.2&.a=1&b.=2&a.b.c=3&="
    assert answer(service.send(path=ignored)) == (200, {"label": "old"})
    assert answer(service.get("/healthz?gate.says=new"))[0] == 200


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ("{x: {type: float32, shape: [1]}}", "takes 'x' as float32"),
        ("{x: {type: float32, shape: [1]}, page: image}", "has 2 inputs"),
    ],
)
def test_a_config_that_needs_more_than_an_image_is_never_served(service, inputs, message):
    steps = "steps: {y: {op: softmax, from: x}}\noutputs: {y: y}"
    service.config.write_text(f"version: 1\ninputs: {inputs}\n{steps}")
    command = [GATED, service.config, "--port=0", "--device=cpu"]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert finished.returncode == 2
    assert message in finished.stderr
    assert message in service.signal(signal.SIGHUP, "kept the old config.*|reloaded")[0]
    assert service.run() == (200, {"label": "old"})
    assert answer(service.get("/healthz"))[0] == 200


def test_a_reload_drops_no_request(service):
    held = service.hold()
    service.config.write_text(GATE_CONFIG % "new")
    service.process.send_signal(signal.SIGHUP)
    assert answer(service.get("/healthz"))[0] == 200
    service.let_go()
    assert answer(held) == (200, {"label": "old"})
    service.await_log("service: reloaded")
    assert service.run() == (200, {"label": "new"})


def test_a_bad_config_leaves_the_old_one_serving(service):
    service.config.write_text((GATE_CONFIG % "new").replace("from: page", "from: pgae"))
    service.signal(signal.SIGHUP, r"kept the old config: .*gate\.yaml:4:.*pgae")
    assert service.run() == (200, {"label": "old"})
    assert re.search(r'^tarn_reloads_total{.*"failed"} 1$', service.metrics(), re.MULTILINE)


def test_a_drain_finishes_what_runs_waits_and_uploads(start):
    service = start("--jobs=1", f"--timeout={PATIENCE}")
    kept_alive = service.get("/healthz")
    answer(kept_alive)
    requests = [service.hold(), service.send(), service.begin_upload(len(IMAGE))]
    service.await_open_requests(3)
    service.signal(signal.SIGTERM, "service: draining")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", service.port))
    kept_alive.request("GET", "/healthz")
    assert answer(kept_alive) == (503, {"error": "draining"})
    requests[2].send(IMAGE[1:])
    for _ in requests:
        service.let_go()
    for request in requests:
        response = request.getresponse()
        assert (response.status, response.getheader("Connection")) == (200, "close")
    assert service.process.wait(PATIENCE) == 0


def test_a_drain_that_runs_out_of_time_still_ends_cleanly(start):
    service = start("--timeout=2")
    held = service.hold()
    service.signal(signal.SIGTERM, "service: giving up")
    service.let_go()
    assert service.process.wait(PATIENCE) == 0
    held.close()


def test_it_says_why_it_cannot_start(service):
    for arguments, message in [
        ([], "give one config"),
        (["absent.yaml"], "absent.yaml"),
        ([service.config, "--port=65536"], "from 0 to 65535"),
        ([service.config, "--address=home"], "IPv4"),
        ([service.config, "--max-body=lots"], "not a size"),
        ([service.config, f"--port={service.port}"], "Address already in use"),
    ]:
        finished = subprocess.run([GATED, *arguments], capture_output=True, text=True)
        assert finished.returncode == 2
        assert message in finished.stderr


WRK_SCRIPT = """
wrk.method, wrk.body = "POST", io.open(%s, "rb"):read("*a")
local threads = {}
wrong = 0
function setup(thread) table.insert(threads, thread) end
function response(status, headers, body)
  if status ~= 200 or not body:find("48213") then wrong = wrong + 1 end
end
function done(summary)
  local e = summary.errors
  local failed = e.connect + e.read + e.write + e.timeout + threads[1]:get("wrong")
  print(summary.requests .. " answered, " .. failed .. " failed")
end
"""


@pytest.mark.long
def test_a_minute_of_load_with_reloads_fails_nothing_and_memory_is_flat(tmp_path):
    """Small inputs make many requests. Every fifth config is bad."""
    config, script = tmp_path / "ocr.yaml", tmp_path / "post.lua"
    good = CONFIG.read_text().replace("min_side: 736", "min_side: 32")
    config.write_text(good)
    script.write_text(WRK_SCRIPT % json.dumps(str(STRIP)))
    with Service(SERVICE, config) as service:
        options = ["-t1", "-c16", "-d60s", "--timeout=30s", "--latency", "-s", script]
        wrk = subprocess.Popen(["wrk", *options, f"{service.url}/run"], stdout=subprocess.PIPE)
        resident = []
        while wrk.poll() is None:
            turn = len(resident) % 5
            config.write_text(good.replace("unclip: 1.6", f"unclip: 1.6{turn}") if turn else "[")
            service.signal(signal.SIGHUP, "service: reloaded" if turn else "kept the old config")
            time.sleep(0.5)
            status = Path(f"/proc/{service.process.pid}/status").read_text()
            resident.append(int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024)
        report, metrics = wrk.communicate()[0].decode(), service.metrics()
    third = len(resident) // 3
    warm, last = (statistics.median(part) for part in (resident[third:-third], resident[-third:]))
    print(
        f"\n{report}{len(resident)} reloads; RSS {warm:.1f} MiB when warm, {last:.1f} MiB at last"
    )
    assert re.search(r"^[1-9]\d+ answered, 0 failed$", report, re.MULTILINE)
    assert last - warm < 2
    subprocess.run(["promtool", "check", "metrics"], input=metrics.encode(), check=True)
