"""Boxes, overrides, chosen outputs, crops and galleries, in the package and then the command."""

import base64
import hashlib
import io
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from graphs import DEVICE
from PIL import Image
from test_command import tarn as command
from test_command_inputs import rows_of
from test_package import scaling_model

import tarn

CONFIG = """
version: 1
inputs:
  photo: image
  regions: boxes
  x: {type: float32, shape: [n, 2]}
models: {m: model.onnx}
steps:
  piece: {op: crop, from: {image: photo, region: regions.quad}}
  pixels: {op: to_pixels, from: piece}
  embedding: {model: m, from: x}
  who: {op: match, from: embedding, threshold: 0.5}
outputs:
  pieces: {fields: {quad: regions.quad, score: regions.score, pixels: pixels}}
  name: who.id
  points: x
"""
PHOTO = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
BOXES = [[2, 3, 12, 8, 0.25], [30, 20, 34, 40, 0.75]]
CROPS = [PHOTO[3:8, 2:12].tolist(), PHOTO[20:40, 30:34].tolist()]
X = np.float32([[3, 4]])


@pytest.fixture
def config(tmp_path):
    scaling_model(tmp_path, 2)
    (tmp_path / "config.yaml").write_text(CONFIG)
    return tmp_path / "config.yaml"


@pytest.fixture
def pipeline(config):
    with tarn.Pipeline(config, DEVICE) as loaded:
        yield loaded


def gallery_for(model, *ids):
    """X is nearest to the second entry, at a similarity of 0.8."""
    heading = f"# recognizer: {hashlib.sha256(model.read_bytes()).hexdigest()}"
    np.save(model.with_suffix(".npy"), np.eye(2))
    model.with_suffix(".txt").write_text("\n".join([heading, *ids]), "utf-8")
    return model.with_suffix(".npy")


def name_of(pipeline, **options):
    return pipeline.run(x=X, outputs=["name"], **options)["name"]


def test_boxes_give_crops_as_arrays(pipeline):
    for boxes in (BOXES, np.array(BOXES), np.int16(BOXES)[:, :4]):
        outputs = pipeline.run(photo=PHOTO, regions=boxes, outputs=["pieces"])
        assert list(outputs) == ["pieces"]
        assert [piece["pixels"].tolist() for piece in outputs["pieces"]] == CROPS
    assert pipeline.run(photo=PHOTO, regions=[], x=X)["pieces"] == []
    on_device = pipeline.run(photo=PHOTO, regions=BOXES, x=X, on_device=True)["pieces"][1]["pixels"]
    again = pipeline.run(photo=on_device, regions=[[0, 0, 4, 20]], outputs=["pieces"])
    assert again["pieces"][0]["pixels"].tolist() == CROPS[1]
    with pytest.raises(tarn.BadInputError, match="'regions': boxes must be rows of numbers"):
        pipeline.run(photo=PHOTO, regions=[[1, 2, 3, 4], [1]], x=X)


def test_an_override_lasts_for_one_request(pipeline, tmp_path):
    pipeline.swap_gallery("who", gallery_for(tmp_path / "model.onnx", "Ada", "Zoë"))
    odd = 'a: "b", #c \\ \n 😀'
    assert (
        name_of(pipeline, overrides={"who.threshold": np.float32(0.9), "who.unknown": odd}) == odd
    )
    assert name_of(pipeline) == "Zoë"
    for message, options in [
        ("did you mean 'threshold'", {"overrides": {"who.treshold": 1}}),
        ("cannot be a set", {"overrides": {"who.threshold": {1}}}),
        ("list of one name or more", {"outputs": "name"}),
        ("list of one name or more", {"outputs": []}),
        ("'nmae'", {"outputs": ["nmae"]}),
    ]:
        with pytest.raises(tarn.BadInputError, match=message):
            pipeline.run(photo=PHOTO, regions=BOXES, x=X, **options)


def test_a_model_is_swapped_with_its_gallery(pipeline, tmp_path):
    gallery = gallery_for(tmp_path / "model.onnx", "Ada", "Zoë")
    pipeline.swap_gallery("who", gallery, gallery.with_suffix(".txt").rename(tmp_path / "ids"))
    other = scaling_model(tmp_path / "other", 3)
    with pytest.raises(tarn.BadConfigError, match="another recognizer"):
        pipeline.swap_model("m", other)
    assert name_of(pipeline) == "Zoë"
    gallery = gallery_for(other, "Bo", "Cy")
    ids = gallery.with_suffix(".txt").rename(tmp_path / "ids")
    pipeline.swap_model("m", other, gallery=gallery, ids=ids)
    assert name_of(pipeline) == "Cy"


@pytest.fixture
def operand(tmp_path):
    Image.fromarray(PHOTO).save(tmp_path / "photo.png")
    np.save(tmp_path / "boxes.npy", BOXES)
    np.save(tmp_path / "x.npy", X)
    return f"regions={tmp_path}/boxes.npy,photo={tmp_path}/photo.png,x={tmp_path}/x.npy"


def test_the_command_gives_crops_as_urls_or_files(config, operand, tmp_path):
    def pixels_in(file):
        return np.asarray(Image.open(file)).tolist()

    urls = [piece["pixels"] for piece in rows_of(config, operand)[0]["pieces"]]
    encoded = [base64.b64decode(url.removeprefix("data:image/png;base64,")) for url in urls]
    assert [pixels_in(io.BytesIO(png)) for png in encoded] == CROPS
    rows = rows_of(config, operand, operand, "--crops", tmp_path / "crops")
    paths = [piece["pixels"] for row in rows for piece in row["pieces"]]
    assert sorted(paths) == sorted(map(str, tmp_path.glob("crops/photo.png*")))
    assert [pixels_in(path) for path in paths] == CROPS * 2
    blocked = tmp_path / "blocked"
    (blocked / Path(paths[0]).name).mkdir(parents=True)
    assert "cannot write" in rows_of(config, operand, "--crops", blocked, status=1)[0]["error"]
    assert rows_of(config, operand, "--crops", config, status=2) == []


def test_the_command_takes_a_gallery_settings_and_outputs(config, tmp_path, operand):
    gallery = gallery_for(tmp_path / "model.onnx", "Ada", "Zoë")
    x, choices = f"x={tmp_path}/x.npy", ["--gallery", f"who={gallery}", "--output", "name"]
    assert rows_of(config, x, *choices) == [{"input": x, "name": "Zoë"}]
    settings = ["--set", "who.threshold=0.9", "--set=who.unknown=a=b", "--output=points"]
    assert rows_of(config, x, *choices, *settings) == [
        {"input": x, "name": "a=b", "points": [[3, 4]]}
    ]
    assert json.loads(command("bench", config, x, *choices, "--json").stdout)["requests"] == 5
    assert "names no step" in rows_of(config, operand, "--set", "a.b=1", status=1)[0]["error"]
    for message, arguments in {
        "--set takes STEP.SETTING=VALUE": ["--set", "who.threshold"],
        "at most 64 times": ["--output=name"] * 65,
        "absent.npy": ["--gallery", "who=absent.npy"],
    }.items():
        assert message in command("run", config, operand, *arguments, status=2).stderr


def test_the_command_draws_boxes_scores_and_points(config, operand, tmp_path):
    rows_of(config, operand, "--draw", tmp_path)
    picture = ElementTree.parse(tmp_path / "photo.png.svg")
    assert picture.find("{*}polygon").get("points").split() == ["2,3", "12,3", "12,8", "2,8"]
    assert [text.text for text in picture.findall("{*}text")] == ["0.25", "0.75"]
    assert [(dot.get("cx"), dot.get("cy")) for dot in picture.findall("{*}circle")] == [("3", "4")]
