"""camera.yaml on trained weights, and the benchmarks of cameras on tiny sizes."""

import itertools
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from graphs import DEVICE, Graph, pipeline_of

import tarn
from bench.camera import __main__ as benchmark
from bench.camera import frames, hour
from bench.sharing.generator import Generator

YOLOX = Path(os.environ.get("TARN_OBJECTS", "../shared/objects")).absolute() / "yolox_nano.onnx"


@pytest.mark.skipif(not YOLOX.exists(), reason="it needs YOLOX-Nano, in $TARN_OBJECTS")
def test_the_config_follows_objects_and_classifies_each_once(tmp_path):
    photos = Path(pytest.importorskip("skimage").__file__).parent / "data"
    benchmark.lay_out_models(tmp_path, YOLOX, on_gpu=False)
    with tarn.Pipeline(benchmark.CONFIG, DEVICE, model_folder=tmp_path) as pipeline:
        camera = pipeline.sequence()
        seen = [
            camera.run(frame=tarn.Pixels(frame, "nv12_bt709"))["objects"]
            for frame in itertools.islice(frames.frames(photos, 1920, 1080), 28, 33)
        ]
        assert pipeline.accounts()["models"]["classifier"]["rows"] == 11
    assert [len(objects) for objects in seen] == [10, 10, 9, 10, 10], "one is replaced in the third"
    first, last = ({item["id"]: item for item in objects} for objects in (seen[0], seen[-1]))
    assert (last.keys() - first.keys(), last[11]["age"]) == ({11}, 1)
    for key in first.keys() & last.keys():
        before, after = first[key], last[key]
        assert after["label"] in ("person", "horse")
        assert (after["age"], after["kind_score"]) == (4, before["kind_score"])
        assert np.abs(np.subtract(after["quad"], before["quad"])).max() < 100


def test_the_generator_counts_what_its_cameras_see(tmp_path):
    graph = Graph(tmp_path)
    graph.save(graph.ReduceMax(graph.input(1, 3, 8, 8), [1]))
    steps = {
        "frame_in": {"op": "to_tensor", "from": "frame"},
        "map": {"model": "finder", "from": "frame_in"},
        "boxes": {"op": "db_boxes", "from": "map"},
        "tracks": {"op": "track", "from": "boxes"},
    }
    outputs = {"objects": {"fields": {"age": "tracks.age"}}}
    sections = {"inputs": {"frame": "image"}, "models": {"finder": "model.onnx"}}
    pipeline_of(tmp_path, **sections, steps=steps, outputs=outputs).close()
    frame = np.full((48, 64), 128, np.uint8)
    frame[:32] = 16
    frame[8:20, 8:20] = frame[8:20, 40:52] = 235
    (tmp_path / "frames").write_bytes(frame.tobytes() * 31)
    (tmp_path / "maker.yaml").write_text(benchmark.MAKER)
    order = {"config": tmp_path / "config.yaml", "model_folder": tmp_path, "models": ["finder"]}
    order |= {"frames": tmp_path / "frames", "width": 64, "height": 32, "cameras": 3}
    order |= {"maker": tmp_path / "maker.yaml", "warm_up": 0, "seconds": 0.3}
    with Generator("cpu") as generator:
        loads = [{"in_flight": 2}, {"per_second": 100}]
        closed, paced = generator.order(1, cameras=order | {"loads": loads})["loads"]
    assert paced["requests"] <= 30
    for figures in (closed, paced):
        assert figures["failures"] == 0
        # A very busy machine may answer no frame within the measurement.
        if figures["per_second"]:
            assert figures["objects"] == figures["unclassified"] == 2
            assert figures["step_ms"].keys() == steps.keys()
            assert figures["new_tracks"] * figures["per_second"] * 0.3 <= 3 * 2 + 1e-3


def test_a_minute_of_the_hour(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["hour", "--minutes=1", f"--device={DEVICE}"])
    hour.main()
    assert "   1,800      69 " in capsys.readouterr().out
