"""POST /run/NAME, with curl, and the metrics."""

import json
import subprocess

import pytest

import tarn
from bench.serving.process import Server
from bench.serving.toys import write

PAIR = """
version: 1
inputs: {left: image, right: image}
steps:
  a: {op: to_tensor, from: left, height: 1, width: 1}
  b: {op: to_tensor, from: right, height: 1, width: 2}
outputs: {a: a, b: b}
"""


@pytest.fixture
def curl(tmp_path, png):
    (tmp_path / "a.png").write_bytes(png)

    def run(server, path, *arguments):
        command = [
            "curl",
            "--silent",
            "--globoff",
            "--noproxy",
            "*",
            "--write-out",
            "%{http_code}",
            *arguments,
        ]
        output = subprocess.check_output([*command, f"http://{server.http}{path}"], cwd=tmp_path)
        return int(output[-3:]), json.loads(output[:-3])

    return run


@pytest.mark.parametrize(
    ("query", "arguments"),
    [
        ("?small.height=3", ["--data-binary", "@a.png"]),
        (
            "?small.height=3&priority=high&timeout=30.5&",
            ["--data-binary", "@a.png", "-H", "Transfer-Encoding: chunked"],
        ),
        ("/versions/1?small.height=3", ["-F", "file=@a.png"]),
        ("", ["-F", "small.height=3", "-F", "photo=@a.png"]),
    ],
)
def test_the_answer_is_the_librarys(server, curl, png, query, arguments):
    with tarn.Pipeline(server.repository / "picture/pipeline.yaml", "cpu") as pipeline:
        expected = pipeline.run(photo=png, overrides={"small.height": 3})
    assert curl(server, f"/run/picture{query}", *arguments) == (200, expected)


def test_the_query_chooses_outputs(server, curl):
    assert curl(server, "/run/picture?outputs=tiles", "-F", "f=@a.png")[1].keys() == {"tiles"}


@pytest.mark.parametrize(
    ("path", "arguments", "words"),
    [
        ("picture?height=3", ["-F", "f=@a.png"], "no setting 'height'"),
        ("picture?small.height=0", ["-F", "f=@a.png"], "must be a whole number from 1"),
        ("picture?small.height=2&small.height=3", ["-F", "f=@a.png"], "given twice"),
        ("picture?small.height=%ff", ["-F", "f=@a.png"], "UTF-8"),
        ("picture?timeout=soon", ["-F", "f=@a.png"], "'timeout' must be a number"),
        ("picture?outputs=tile", ["-F", "f=@a.png"], "no output named 'tile'"),
        ("picture", ["-F", "photo=a.png"], "-F image=@FILE"),
        ("picture", ["-F", "a=@a.png", "-F", "a=@a.png"], "given twice"),
        (
            "picture",
            ["--data-binary", "@a.png", "-H", "Content-Type: multipart/form-data"],
            "boundary",
        ),
        ("picture", ["-X", "POST"], "empty"),
        ("add", ["--data-binary", "@a.png"], "takes no image"),
    ],
)
def test_a_mistake_is_named(server, curl, path, arguments, words):
    status, answer = curl(server, f"/run/{path}", *arguments)
    assert status == 400 and words in answer["error"]


def test_several_images_go_by_their_names(tmp_path, curl):
    write(tmp_path / "models/pair/pipeline.yaml", PAIR)
    with Server(tmp_path / "models") as server:
        status, answer = curl(server, "/run/pair", "-F", "right=@a.png", "-F", "left=@a.png")
        assert status == 200 and len(answer["b"][0][0][0]) == 2
        assert "send a form" in curl(server, "/run/pair", "--data-binary", "@a.png")[1]["error"]


def test_the_metrics_pass_promtool(server, png):
    before = server.metric("requests_total", pipeline="picture", status="ok")
    server.post("/run/picture", png)
    assert server.metric("requests_total", pipeline="picture", status="ok") == before + 1
    subprocess.run(["promtool", "check", "metrics"], input=server.get("/metrics").body, check=True)
