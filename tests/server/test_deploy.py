"""The files of server/deploy, as far as they can be tried with no container runtime or cluster."""

import json
import re
import shlex
import shutil
import socket
import ssl
import subprocess
import urllib.request
from contextlib import suppress
from pathlib import Path

import kubernetes_validate
import numpy as np
import pytest
import tritonclient.grpc
import yaml
from conftest import Client

from bench.paths import SERVER
from bench.serving.process import Server, eventually
from bench.serving.toys import write

DEPLOY = Path("server/deploy")


def test_the_manifest_fits_the_schema_and_its_probes_pass(repository, tmp_path):
    deployment, service = yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text())
    for resource in deployment, service:
        kubernetes_validate.validate(resource, "1.32", strict=True)
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    token = write(tmp_path / "token", "s3cret")
    assert container["args"][0] == "/models"
    with Server(
        repository, *(a.replace("/token/token", str(token)) for a in container["args"][1:])
    ) as server:
        for probe in "startupProbe", "livenessProbe", "readinessProbe":
            assert server.get(container[probe]["httpGet"]["path"]).status == 200
        assert server.get("/v2").status == 401


def test_systemd_accepts_the_unit(tmp_path):
    unit = (
        (DEPLOY / "tarn-server.service")
        .read_text()
        .replace("/usr/local/bin/tarn-server", str(SERVER.resolve()))
    )
    path = write(tmp_path / "tarn-server.service", unit)
    verdict = subprocess.run(["systemd-analyze", "verify", path], capture_output=True, text=True)
    assert verdict.returncode == 0 and "tarn-server.service" not in verdict.stderr


def test_the_dockerfiles_steps_give_a_server(repository, tmp_path):
    """They are followed in a folder that stands for the image's root."""
    steps = dict(re.findall(r"^([A-Z]+) (.*)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE))
    pattern, place = steps["ADD"].split()
    (archive,) = Path("out/dist").glob(pattern)
    (tmp_path / "opt").mkdir()
    shutil.unpack_archive(archive, tmp_path / place.strip("/"))
    subprocess.run(
        steps["RUN"].replace(" /", f" {shlex.quote(str(tmp_path))}/"), shell=True, check=True
    )
    program, *options = json.loads(steps["ENTRYPOINT"])
    on_loopback = [option.replace("0.0.0.0", "127.0.0.1") for option in options]
    with Server(repository, *on_loopback, program=tmp_path / program.strip("/")) as server:
        assert Client(server, "grpc").infer("scale", {"x": np.float32([1])})["y"] == 2
        libraries = Path(f"/proc/{server.process.pid}/maps").read_text()
        assert re.search(rf"{tmp_path}/opt/tarn/lib/tarn/libnghttp2", libraries)


def test_nginx_gives_both_protocols_tls(repository, tmp_path, png):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    making = f"""openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost
        -addext subjectAltName=IP:127.0.0.1 -keyout {key} -out {certificate}"""
    subprocess.run(making.split(), check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        front = f"127.0.0.1:{taken.getsockname()[1]}"
    with Server(repository, "--origin", "https://models.example.com") as server:
        site = (
            (DEPLOY / "nginx.conf")
            .read_text()
            .replace("/etc/tarn", str(tmp_path))
            .replace("443", front)
        )
        site = site.replace("127.0.0.1:8000", server.http).replace("127.0.0.1:8001", server.grpc)
        folders = "".join(
            f"{kind}_temp_path {tmp_path};"
            for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        whole = f"""daemon off; master_process off; pid {tmp_path}/pid; events {{}}
            http {{ access_log off; {folders}\n{site} }}"""
        command = [
            shutil.which("nginx") or "/usr/sbin/nginx",
            "-e",
            "stderr",
            "-c",
            write(tmp_path / "nginx.conf", whole),
        ]
        tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=certificate))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls)

        def is_up():
            with suppress(OSError):
                return opener.open(f"https://{front}/v2/health/ready")

        with subprocess.Popen(command) as proxy:
            try:
                eventually(is_up)
                request = urllib.request.Request(
                    f"https://{front}/run/picture", png, {"Origin": "https://models.example.com"}
                )
                assert len(json.load(opener.open(request))["tiles"]) == 2
                with tritonclient.grpc.InferenceServerClient(
                    front, ssl=True, root_certificates=certificate
                ) as client:
                    assert client.get_model_metadata("add").name == "add"
            finally:
                proxy.terminate()


@pytest.mark.parametrize(("quota", "loops"), [("max", 8), ("800000", 4), ("150000", 2)])
def test_threads_follow_a_container_s_quota_on_a_large_host(
    repository, tmp_path, monkeypatch, quota, loops
):
    mock = tmp_path / "large_host.so"
    build = ["gcc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", mock, "tests/server/large_host.c"]
    subprocess.run(build, check=True)
    (tmp_path / "cgroup").write_text("0::/\n")
    (tmp_path / "mountinfo").write_text(f"1 0 0:1 / {tmp_path} rw - cgroup2 cgroup2 rw\n")
    (tmp_path / "cpu.max").write_text(f"{quota} 100000\n")
    monkeypatch.setenv("LD_PRELOAD", str(mock))
    monkeypatch.setenv("LARGE_HOST_FILES", str(tmp_path))
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    with Server(repository) as server:
        threads = Path(f"/proc/{server.process.pid}/task")
        names = [name.read_text() for name in threads.glob("*/comm")]
    assert names.count("http\n") == names.count("grpc\n") == loops
