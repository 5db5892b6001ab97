"""Folders, config.pbtxt, loading on demand, and changes under traffic."""

import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from conftest import Client
from tritonclient.utils import InferenceServerException

from bench.paths import SERVER
from bench.serving.process import Server
from bench.serving.toys import ADD, ADD_CONFIG, PICTURE, scaling, write

ONE = {"x": np.float32([1])}
A = np.ones((1, 4), np.float32)


def index(server):
    return {
        entry["name"]: entry.get("reason", entry["state"])
        for entry in server.post("/v2/repository/index").json()
    }


def factor(server, name="scale", **options):
    return Client(server, "binary").infer(name, ONE, **options)["y"].item()


BAD_FOLDERS = {
    "ensemble": ("config.pbtxt", 'platform: "ensemble"', "it is an ensemble"),
    "python": ("config.pbtxt", 'backend: "python"', "the back end 'python'"),
    "plan": ("1/model.plan", "", "the back end 'tensorrt'"),
    "empty": ("notes.txt", "", "neither pipeline.yaml nor model.onnx"),
    "yaml": ("pipeline.yaml", "version: 1\nsteps: [", "pipeline.yaml:3"),
    "brace": (
        "config.pbtxt",
        "\ninput [ {\n name: 'x' ]",
        "config.pbtxt:3: expected a field or a closing brace",
    ),
    "quote": ("config.pbtxt", "name: “curly”", "expected a value, but found '“curly”'"),
    "deep": ("config.pbtxt", "a {" * 10_000, "less nesting"),
    "size": ("config.pbtxt", "max_batch_size: -4", "'max_batch_size' must be a whole number"),
}


def test_bad_folders_are_named_and_stop_no_other(repository):
    for name, (file, text, _) in BAD_FOLDERS.items():
        write(repository / name / file, text)
    write(repository / "typo/model.onnx", ADD)
    write(repository / "typo/config.pbtxt", 'input { name: "a" }')
    write(repository / "cut/model.onnx", ADD).write_bytes(b"\x0a\xff")
    write(repository / ".git/config", "")
    with Server(repository) as server:
        states = index(server)
        for name, (_, _, words) in BAD_FOLDERS.items():
            assert words in states[name] and server.logged(f"'{name}' is unavailable")
            assert words in server.post(f"/v2/models/{name}/infer", {}).json()["error"]
        assert "no input named 'a'" in states["typo"] and "cut/model.onnx" in states["cut"]
        assert ".git" not in states and factor(server) == 2
        assert server.get("/v2/health/ready").status == 200


SPELLINGS = {
    "windows": "\ufeff" + ADD_CONFIG.replace("\n", " # a note\r\n"),
    "repeated": """max_batch_size:8; input: <name: 'A', data_type: TYPE_FP32, dims: 4>
        input {name: "\\102"} output {name: "S" 'U\\x4d' label_filename: "labels.txt"}
        dynamic_batching: {priority_levels: 3, default_priority_level: 2}""",
}


def test_each_spelling_of_a_config_means_the_same(repository):
    for name, text in SPELLINGS.items():
        shutil.copytree(repository / "add", repository / name)
        (repository / name / "config.pbtxt").write_bytes(text.encode())
    (repository / "windows/labels.txt").write_bytes("\ufeffzero \r\none\r\n".encode())
    with Server(repository) as server:
        classes = Client(server, "json").infer("windows", {"A": A, "B": A}, ["SUM"], class_count=3)
        assert classes["SUM"].astype(str).tolist() == [
            ["2.000000:0:zero", "2.000000:1:one", "2.000000:2"]
        ]
        for name in SPELLINGS:
            assert server.get(f"/v2/models/{name}/config").json() == server.get(
                "/v2/models/add/config"
            ).json() | {"name": name}


def test_a_config_batches_and_its_other_fields_are_logged(repository):
    batching = "dynamic_batching {max_queue_delay_microseconds: 5000000 preferred_batch_size: [4]}"
    write(
        repository / "add/config.pbtxt",
        f"max_batch_size: 4 instance_group [{{count: 2}}] {batching}",
    )
    with Server(repository) as server, ThreadPoolExecutor(4) as callers:
        assert server.logged(
            "add: ignoring these fields of config.pbtxt: "
            "instance_group, dynamic_batching.preferred_batch_size"
        )
        client = Client(server, "grpc")
        sums = callers.map(
            lambda n: client.infer("add", {"A": n * A, "B": A})["SUM"][0, 0], range(4)
        )
        assert list(sums) == [1, 2, 3, 4]
        (report,) = server.get("/v2/models/add/stats").json()["model_stats"]
        assert (report["inference_count"], report["execution_count"]) == (4, 1)


def test_a_config_may_reshape(repository, connect):
    port = '{name: "%s" dims: [1] reshape: {shape: []}}'
    write(
        repository / "scale/config.pbtxt",
        f"max_batch_size: 4 input {port % 'x'} output {port % 'y'}",
    )
    with Server(repository) as server:
        assert connect(server).infer("scale", {"x": np.float32([[1], [2]])})["y"].tolist() == [
            [2],
            [4],
        ]


@pytest.mark.parametrize(
    ("policy", "versions"),
    [
        ("", [10]),
        ("latest {num_versions: 2}", [9, 10]),
        ("all {}", [1, 9, 10]),
        ("specific {versions: [1, 9]}", [1, 9]),
    ],
)
def test_the_policy_chooses_versions(tmp_path, policy, versions):
    for version in 1, 9, 10:
        write(tmp_path / f"scale/{version}/model.onnx", scaling(version))
    write(tmp_path / "scale/config.pbtxt", f"version_policy {{ {policy} }}")
    with Server(tmp_path) as server:
        assert server.get("/v2/models/scale").json()["versions"] == list(map(str, versions))
        assert [factor(server, model_version=str(version)) for version in versions] == versions
        assert factor(server) == versions[-1]


def test_models_load_on_demand_and_make_way(tmp_path):
    for n in range(8):
        path = write(
            tmp_path / f"m{n}/model.onnx",
            "m (float[1,1024] x) => (float[1,1024] y) { y = MatMul(x, w) }",
        )
        model = onnx.load(path)
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(n * np.eye(1024, dtype=np.float32), "w")
        )
        onnx.save(model, path)
    with Server(tmp_path, "--budget", "16MiB") as server:
        assert server.metric("model_resident") == 0
        client = Client(server, "grpc")
        for n in [*range(8)] * 2:
            assert (client.infer(f"m{n}", {"x": np.ones((1, 1024), np.float32)})["y"] == n).all()
        assert (
            server.metric("model_evictions_total")
            and server.metric("pool_peak_held_bytes") <= 16 << 20
        )
        models = server.get("/status").json()["models"]
        assert sum(model["held_bytes"] > 0 for model in models) == server.metric("model_resident")


def test_sighup_changes_the_repository_under_traffic(repository, png):
    seen, done = [], threading.Event()

    def keep_asking(server):
        client = Client(server, "grpc")
        while not done.is_set():
            seen.append(
                (
                    client.infer("scale", ONE)["y"].item(),
                    client.infer("picture", {"photo": png})["tensor"].shape[2],
                )
            )

    with Server(repository) as server, ThreadPoolExecutor(1) as caller:
        asking = caller.submit(keep_asking, server)
        try:
            Client(server, "binary").infer("add", {"A": A, "B": A})
            for n in 3, 4:
                write(repository / "scale/model.onnx", scaling(n))
                write(
                    repository / "picture/pipeline.yaml",
                    PICTURE.replace("height: 2", f"height: {n}"),
                )
                server.reread()
                assert (
                    factor(server) == n
                    and len(server.post("/run/picture", png).json()["tensor"][0][0]) == n
                )
            write(repository / "picture/pipeline.yaml", "version: 9")
            (repository / "scale/model.onnx").unlink()
            shutil.rmtree(repository / "count")
            write(repository / "new/model.onnx", scaling(7))
            server.reread()
            assert server.logged("goes on as it was") == 2 and "count" not in index(server)
            assert (factor(server), factor(server, "new")) == (4, 7)
            assert server.metric("requests_total", pipeline="add", status="ok") == 1
        finally:
            done.set()
        asking.result()
    assert seen and all(list(column) == sorted(column) for column in zip(*seen, strict=True))


def test_a_model_is_unloaded_and_loaded_by_request(repository, connect):
    with Server(repository, "--allow-control") as server:
        client = connect(server).raw
        client.unload_model("scale")
        server.reread()
        assert not client.is_model_ready("scale") and index(server)["scale"] == "unloaded"
        write(repository / "scale/model.onnx", scaling(5))
        write(repository / "new/model.onnx", scaling(6))
        client.load_model("scale")
        client.load_model("new")
        assert (factor(server), factor(server, "new")) == (5, 6)
        with pytest.raises(InferenceServerException, match="takes no config and no files"):
            client.load_model("scale", config="{}", files={"file:1/model.onnx": b"x"})


def test_a_load_names_only_folders_of_the_repository(repository):
    outside = write(repository.parent / "outside/model.onnx", scaling(9)).parent
    with Server(repository, "--allow-control") as server:
        client = Client(server, "grpc").raw
        for name in "..", "../outside", str(outside), "add/1", "scale/../../outside", ".", "":
            with pytest.raises(InferenceServerException, match="cannot be a model's name"):
                client.load_model(name)
        assert (
            "cannot be a model's name"
            in server.post("/v2/repository/models/%2e%2e/load").json()["error"]
        )
        assert server.post("/v2/repository/models/..%2foutside/load").status == 404
        assert server.post("/run/..", b"x").status == 404 and "outside" not in index(server)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "give one repository"),
        (["absent"], "cannot list the repository absent"),
        ([".", "--budget", "lots"], "--budget"),
        ([".", "--queue", "0"], "--queue takes a number from 1"),
        ([".", "--device", "tpu"], "tpu"),
        ([".", "--token-file", "absent"], "absent: No such file"),
    ],
)
def test_it_says_why_it_cannot_start(tmp_path, arguments, words):
    command = [SERVER.resolve(), "--port", "0", "--grpc-port", "0", *arguments]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert run.returncode == 2 and words in run.stderr
