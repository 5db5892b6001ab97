"""The JSON Schema of the YAML, through a real validator."""

import ctypes
import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

import tarn
from tarn._library import check, create, library

ROOT = Path(__file__).resolve().parents[2]

# It has no models, so that the loader can be asked too.
PLAIN = """version: 1
inputs: {page: image, row: {type: float32, shape: [n, 2]}}
steps:
  tiles: {op: tile, from: page, height: 8, width: 8}
  part: {op: crop, from: {image: page, region: tiles.quad}, square: true}
  pixels: {op: to_tensor, from: part, channels: bgr, mean: 0.5, when: {tiles.row: {above: 0}}}
  kind: {op: classify, from: row, labels: [cat, dog]}
outputs:
  found: {fields: {quad: tiles.quad}, where: {kind.label: cat}}
"""


def structure(**fields):
    kind = type(
        "Struct", (ctypes.Structure,), {"_fields_": [(k, type(v)) for k, v in fields.items()]}
    )
    return kind(ctypes.sizeof(kind), *list(fields.values())[1:])


def register_count_above():
    """As examples/custom_step.c does. The step never runs."""
    size, text, word, pointer = ctypes.c_size_t, ctypes.c_char_p, ctypes.c_int, ctypes.c_void_p
    image = structure(size=size(), name=text(b"image"), kind=word(4), dtype=word(0))
    count = structure(size=size(), name=text(b"count"), kind=word(5), dtype=word(0))
    numbers = {k: ctypes.c_double(v) for k, v in {"default": 0, "low": 0, "high": 255}.items()}
    level = structure(
        size=size(), name=text(b"level"), kind=word(1), required=word(1), **numbers, text=text()
    )
    lists = {}
    for name, entry in {"inputs": image, "outputs": count, "settings": level}.items():
        lists |= {name: pointer(ctypes.addressof(entry)), f"{name}_count": size(1)}
    run = ctypes.cast(library.pipeline_version, pointer)
    step = structure(size=size(), name=text(b"count_above"), **lists, makes_set=size(), run=run)
    check(library.pipeline_register_step, ctypes.byref(step))


@pytest.fixture(scope="module")
def validator():
    register_count_above()
    result = create(library.pipeline_config_schema)
    schema = json.loads(library.pipeline_result_json(result))
    kind = jsonschema.validators.validator_for(schema)
    kind.check_schema(schema)
    return kind(schema)


def faults(validator, text, before="", after=""):
    assert before in text
    errors = validator.iter_errors(yaml.safe_load(text.replace(before, after, 1)))
    return [f"{error.json_path}: {error.message}" for error in errors]


def loads(folder, text):
    (folder / "test.yaml").write_text(text)
    try:
        tarn.Pipeline(folder / "test.yaml", device="cpu").close()
    except tarn.BadConfigError:
        return False
    return True


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.name)
def test_every_config_passes(validator, path):
    assert not faults(validator, path.read_text())


def test_every_documented_op_is_offered(validator):
    ops = validator.schema["properties"]["steps"]["additionalProperties"]["properties"]["op"]
    overview = (ROOT / "docs/steps.md").read_text().split("\n## ")[0]
    offered = {name for name in ops["enum"] if not name.startswith("test.")}  # Other tests' steps.
    assert offered == {*re.findall(r"`(\w+)`", overview), "count_above"}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("height: 8", 'height: "8"'),
        ("version: 1", "version: '1'\nmodels:"),
        ("square: true", "square: 'On', margin: "),
        ("channels: bgr", "channels: BGR"),
        ("mean: 0.5", "mean: [0.5, .25, 1e-1]"),
        ("from: part", "from: {image: part}"),
        ("[cat, dog]", "[cat, 2]"),
        ("steps:\n  tiles: {op: tile,", "x-all: &t {op: tile}\nsteps:\n  tiles: {<<: *t,"),
    ],
)
def test_what_the_loader_takes_passes(validator, tmp_path, before, after):
    assert not faults(validator, PLAIN, before, after)
    assert loads(tmp_path, PLAIN.replace(before, after))


@pytest.mark.parametrize(
    ("before", "after", "fault"),
    [
        ("version: 1", "version: 2", "$.version"),
        ("outputs:", "output:", "'outputs' is a required property"),
        ("page: image", "page: picture", "$.inputs.page"),
        ("float32", "float128", "$.inputs.row.type"),
        ("op: tile", "op: tiles", "$.steps.tiles.op"),
        ("op: tile, ", "", "$.steps.tiles"),
        ("height: 8", "hieght: 8", "'hieght' was unexpected"),
        ("height: 8, ", "", "'height' is a required property"),
        ("height: 8", "height: 8.5", "$.steps.tiles.height"),
        ("height: 8", "height: 0", "less than the minimum of 1"),
        ("height: 8", "height: tall", "$.steps.tiles.height"),
        ("from: page, ", "", "'from' is a required property"),
        ("image: page, ", "", "'image' is a required property"),
        ("square: true", "square: maybe", "$.steps.part.square"),
        ("channels: bgr", "channels: gbr", "$.steps.pixels.channels"),
        ("mean: 0.5", "mean: [0.5, 0.5]", "$.steps.pixels.mean"),
        ("above: 0", "over: 0", "'over' was unexpected"),
        ("[cat, dog]", "{path: a.txt}", "'path' was unexpected"),
        ("  kind:", "  a.kind:", "'a.kind' does not match"),
        ("fields:", "field:", "'fields' is a required property"),
    ],
)
def test_a_mistake_fails_as_it_does_at_load(validator, tmp_path, before, after, fault):
    assert fault in "\n".join(faults(validator, PLAIN, before, after))
    assert not loads(tmp_path, PLAIN.replace(before, after))


@pytest.mark.parametrize(
    ("config", "before", "after", "fault"),
    [
        ("ocr", "precision: fp16", "precision: fp8", "$.models.detector.precision"),
        ("ocr", "quota: 1GiB", "quota: lots", "$.models.recognizer.quota"),
        ("ocr", "model: detector,", "model: detector, op: crop,", "$.steps.heatmap"),
        ("ocr", "model: detector,", "model: detector, bach: 1,", "'bach' was unexpected"),
        ("custom_step", "level: 250", "level: 256", "greater than the maximum of 255"),
    ],
)
def test_models_and_registered_steps_are_checked(validator, config, before, after, fault):
    text = (ROOT / f"configs/{config}.yaml").read_text()
    assert fault in "\n".join(faults(validator, text, before, after))
