"""The `tarn` command, the example and the library's exports."""

import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from graphs import DEVICE, Graph

from bench.paths import COMMAND, CONFIG, HOME, LIBRARY, MODELS, OCR_DATA

STRIP = OCR_DATA / "awkward/thin-strip.png"


def tarn(*arguments, status=0, cwd=None, **environment):
    finished = subprocess.run(
        [COMMAND.resolve(), *arguments],
        cwd=cwd,
        capture_output=True,
        text=True,
        errors="replace",
        env=os.environ | environment,
    )
    assert finished.returncode == status, finished.stderr
    return finished


def test_bad_files_get_an_error_line_and_the_rest_are_read(tmp_path):
    odd = os.fsencode(tmp_path) + b'/caf\xe9 "\n.png'
    shutil.copy(STRIP, odd)
    (tmp_path / "notes.png").write_text("hello")
    (tmp_path / "empty").mkdir()
    inputs = [
        tmp_path / "absent.png",
        tmp_path / "empty",
        tmp_path / "notes.png",
        OCR_DATA / "awkward/cut-short.jpg",
        odd,
    ]
    output = tarn("run", CONFIG, *inputs, "--device", DEVICE, "--jobs", "3", status=1).stdout
    rows = [json.loads(line) for line in output.splitlines()]
    for row, cause in zip(
        rows[:4],
        ["No such file", "folder with no image", "not a JPEG or PNG", "cut short"],
        strict=True,
    ):
        assert cause in row["error"]
    assert rows[4]["input"].endswith('caf\\xe9 "\n.png')
    assert rows[4]["lines"][0]["text"].replace(" ", "") == "Receipt48213"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Usage:"),
        (["walk", CONFIG], "no command 'walk'"),
        (["run", CONFIG], "at least one input"),
        (["run", CONFIG, STRIP, "--jobs", "0"], "--jobs takes a number"),
        (["run", CONFIG, STRIP, "--dot"], "--dot does not apply to run"),
        (["run", CONFIG, STRIP, "--device", "tpu"], "unknown device 'tpu'"),
        (["run", CONFIG, STRIP, "--device", "cuda:99"], "cannot use device 'cuda:99'"),
        (["run", CONFIG, STRIP, "--budget", "much"], "not a size"),
        (["run", CONFIG, STRIP, "--budget", "5MiB"], "but the budget is 5 MiB"),
        (["check", "absent.yaml"], "absent.yaml: No such file"),
        (["check", CONFIG, "--plugin", "absent.so"], "absent.so"),
        (["schema", "--plugin", "absent.so"], "absent.so"),
        (["run", CONFIG, STRIP, "--every", "0"], "--every takes a number"),
        (["inspect", CONFIG], "not an ONNX model"),
    ],
)
def test_what_cannot_start_exits_with_2(arguments, message):
    assert message in tarn(*arguments, status=2).stderr


def test_auto_takes_the_cpu_where_there_is_no_gpu_and_says_so():
    assert "running on cpu" in tarn("check", CONFIG, CUDA_VISIBLE_DEVICES="").stderr


def test_the_model_folder_and_budget_can_be_given_either_way(tmp_path):
    config = shutil.copy(CONFIG, tmp_path)
    assert (
        "no 'ppocr-v6/det.onnx'"
        in tarn("check", config, status=2, TARN_MODELS=str(tmp_path)).stderr
    )
    stats = tmp_path / "stats.json"
    tarn(
        "run",
        config,
        STRIP,
        "--device",
        DEVICE,
        "--models",
        MODELS,
        "--stats",
        stats,
        TARN_MODELS="/",
        TARN_BUDGET="80MiB",
    )
    written = json.loads(stats.read_text())
    assert written["device"].startswith(DEVICE)
    assert (
        0
        < written["pool"]["held_bytes"]
        <= written["pool"]["peak_held_bytes"]
        <= written["pool"]["budget_bytes"]
        == 80 << 20
    )
    assert {name: model["runs"] for name, model in written["models"].items()} == {
        "detector": 1,
        "classifier": 1,
        "recognizer": 1,
    }


@pytest.mark.models("ppocr-v4")
def test_pictures_keep_text_as_text(tmp_path):
    config = tmp_path / "odd.yaml"
    config.write_text(
        CONFIG.with_name("ocr-v4.yaml")
        .read_text()
        .replace("[upright, ", '["<b>&", ')
        .replace("text: reading.text", "text: angle.label")
        .replace("heatmap", 'a"b\\c')
    )
    tarn("run", config, STRIP, STRIP, "--device", DEVICE, "--draw", tmp_path)
    for name in ("thin-strip.png.svg", "thin-strip.png.2.svg"):
        assert [node.text for node in ElementTree.parse(tmp_path / name).findall("{*}text")] == [
            "<b>&"
        ]
    assert '"a\\"b\\\\c" -> "lines";' in tarn("check", config, "--dot", "--device", DEVICE).stdout


def test_check_prints_each_models_need():
    table = tarn("check", CONFIG, "--device", DEVICE).stdout
    assert re.search(r"recognizer +fp\d\d +[\d.]+ MiB +[\d.]+ MiB for 1x3x48x192", table)


def test_inspect_shows_ports_and_what_is_unsupported(tmp_path):
    assert "x: float32 ?x3x?x?" in tarn("inspect", MODELS / "ppocr-v4/cls.onnx").stdout
    g = Graph(tmp_path)
    g.save(g.Det(g.input(2, 2)))
    assert re.search("unsupported +Det", tarn("inspect", g.path).stdout)
    g = Graph(tmp_path)
    g.save(g.Neg(g.input()))
    assert "input0: float32 any shape" in tarn("inspect", g.path).stdout


def test_bench_counts_its_requests_and_steps():
    figures = json.loads(
        tarn("bench", CONFIG, STRIP, "--device", DEVICE, "--rounds", "3", "--json").stdout
    )
    assert figures["requests"] == 3
    assert list(figures["step_ms"])[:3] == ["page_in", "heatmap", "lines"]


def test_the_example_reads_a_page():
    output = subprocess.check_output([HOME / "bin/ocr", CONFIG, STRIP], text=True)
    assert output.replace(" ", "") == "Receipt48213\n"


def test_the_library_exports_only_versioned_pipeline_functions():
    lines = subprocess.check_output(["nm", "-D", "--defined-only", LIBRARY], text=True).splitlines()
    symbols = [line.split()[2] for line in lines if line.split()[1] != "A"]
    assert "pipeline_run@@TARN_0.1" in symbols
    assert all(re.fullmatch(r"pipeline_\w+@@TARN_[\d.]+", symbol) for symbol in symbols)
