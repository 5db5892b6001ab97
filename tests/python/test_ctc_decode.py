"""The text that `ctc_decode` reads from scores that are made to spell it."""

import ctypes.util
import os
import re
import subprocess

import numpy as np
import pytest
from graphs import Graph, pipeline_of

import tarn
from bench.paths import COMMAND

needs_fribidi = pytest.mark.skipif(
    not ctypes.util.find_library("fribidi"), reason="FriBidi is not installed"
)
OUTPUTS = {
    "text": "read.text",
    "score": "read.score",
    "characters": "read.character",
    "scores": "read.character_score",
}


def spelling(path, classes):
    """1 x T x C probabilities whose best classes are `path`, each with its own score."""
    best = np.linspace(0.6, 0.9, len(path))
    odds = np.repeat(((1 - best) / (classes - 1))[:, None], classes, 1)
    odds[np.arange(len(path)), path] = best
    return odds[None].astype(np.float32)


def read(folder, scores, alphabet, before=(), **settings):
    """`before` is a chain of steps. A model in it is named by its one operator."""
    steps, models, last = {}, {}, "x"
    for step in before:
        if "model" in step:
            g = Graph(folder)
            g.save(getattr(g, step["model"])(g.input(*scores.shape)))
            models[step["model"]] = "model.onnx"
        steps[f"after_{last}"], last = {**step, "from": last}, f"after_{last}"
    steps["read"] = {"op": "ctc_decode", "from": last, "alphabet": alphabet, **settings}
    inputs = {"x": {"type": scores.dtype.name, "shape": list(scores.shape)}}
    with pipeline_of(
        folder, inputs=inputs, models=models, steps=steps, outputs=OUTPUTS
    ) as pipeline:
        return pipeline.run(x=scores)


def as_file(folder, text):
    (folder / "alphabet.txt").write_bytes(text.encode())
    return {"file": "alphabet.txt"}


def test_trim_drops_white_space_at_the_ends(tmp_path):
    alphabet = ["a", "\u3000", " é "]
    scores = spelling([4, 2, 3, 4, 1, 3, 0, 4], 5)
    assert read(tmp_path, scores, alphabet)["text"] == " \u3000 é  a é  "
    got = read(tmp_path, scores, alphabet, trim=True)
    assert (got["text"], got["characters"]) == ("é  a é", ["é ", " ", "a", " é"])
    assert got["score"] == pytest.approx(scores[0, 2:6].max(1).mean(), abs=1e-4)


@pytest.mark.parametrize("path", [[0, 3, 0], [3, 2, 0, 3], [0, 0]])
def test_white_space_alone_is_no_text(path, tmp_path):
    got = read(tmp_path, spelling(path, 4), ["a", "\u00a0"])
    assert (got["text"], got["score"], got["characters"]) == ("", 0, [])


# Each class in turn, with _ for the blank.
@pytest.mark.parametrize(
    ("lines", "settings", "classes"),
    [
        ("a\nb\n", {}, "_ab"),
        ("a\nb\n", {"blank": "first"}, "_ab "),
        ("a\nb\n", {"blank": "last"}, "ab_"),
        ("a\nb\n", {"blank": "last"}, "ab _"),
        ("blank\na\nb\n", {}, "_ab"),
        ("\ufeff<blank> \r\na\r\nb\r\n\r\n", {"blank": "first"}, "_ab "),
        ("\na\nb", {}, "_ab"),
        ("\ufeff\r\na\r\nb", {}, "_ab "),
        ("a\nb\n[blank]\n", {}, "ab_"),
        ("a\nb\nblank\n", {"blank": "last"}, "ab_ "),
        (" \na\n", {}, "_ a"),
        ("Blank\nblank\na\n", {}, ["_", "Blank", "blank", "a"]),
    ],
)
def test_the_blank_and_the_space_have_their_classes(lines, settings, classes, tmp_path):
    path = [*range(len(classes)), *range(len(classes))]
    got = read(tmp_path, spelling(path, len(classes)), as_file(tmp_path, lines), **settings)
    assert got["characters"] == [entry for entry in classes if entry != "_"] * 2


@pytest.mark.parametrize(
    ("lines", "settings", "message"),
    [
        ("blank\na\nb", {"blank": "last"}, "'last', but the alphabet's first entry, 'blank'"),
        ("\na\nb", {"blank": "last"}, "'last', but the alphabet's first entry, ''"),
        ("a\nb\n<blank>", {"blank": "first"}, "'first', but the alphabet's last entry, '<blank>'"),
        ("blank\na\n[blank]", {}, "both stand for the blank"),
        (
            "blank\na",
            {},
            "2 entries with its blank, but the model has 4 classes, which calls for 3",
        ),
        ("\n\na\nb", {}, "line 2 is empty"),
    ],
)
def test_an_alphabet_that_does_not_fit_is_refused(lines, settings, message, tmp_path):
    with pytest.raises(tarn.TarnError, match=re.escape(message)):
        read(tmp_path, spelling([1], 4), as_file(tmp_path, lines), **settings)


def test_labels_have_no_blank(tmp_path):
    def label(lines):
        step = {"op": "classify", "from": "x", "labels": as_file(tmp_path, lines)}
        inputs = {"x": {"type": "float32", "shape": [1, 2]}}
        with pipeline_of(
            tmp_path, inputs=inputs, steps={"kind": step}, outputs={"label": "kind.label"}
        ) as pipeline:
            return pipeline.run(x=np.array([[1, 0]], np.float32))["label"]

    assert label("blank\nprinted\n") == "blank"
    with pytest.raises(tarn.TarnError, match="line 1 is empty"):
        label("\nprinted\n")


ODDS = spelling([1, 1, 0, 1, 3, 2], 4)
LOGITS = np.log(ODDS) + np.arange(6, dtype=np.float32)[:, None]


@pytest.mark.parametrize(
    ("scores", "before", "settings"),
    [
        (ODDS, [], {}),
        (ODDS, [{"model": "Identity"}], {}),
        (ODDS.astype(np.float16), [], {}),
        (ODDS[0], [], {}),
        (ODDS.transpose(1, 0, 2).copy(), [], {}),
        (ODDS * 4, [{"op": "scale", "factor": 0.25}], {}),
        (np.pad(ODDS, [(0, 0), (0, 0), (0, 3)]), [{"op": "slice", "end": 4}], {}),
        (LOGITS, [], {}),
        (LOGITS, [{"model": "Identity"}], {}),
        (LOGITS, [{"model": "LogSoftmax"}], {}),
        (LOGITS, [{"model": "Softmax"}], {}),
        (LOGITS, [{"model": "Softmax"}], {"logits": True}),
        (LOGITS, [{"model": "Identity"}, {"op": "softmax"}], {}),
        (LOGITS.transpose(1, 0, 2).copy(), [{"model": "Identity"}], {"logits": True}),
        # No position's best value shows that these are not probabilities.
        (LOGITS - LOGITS.max(2, keepdims=True), [], {}),
    ],
)
def test_any_tensor_gives_probabilities(scores, before, settings, tmp_path):
    got = read(tmp_path, scores, ["a", "b"], before, **settings)
    assert got["text"] == "aa b"
    np.testing.assert_allclose(got["scores"], ODDS[0, [0, 3, 4, 5]].max(1), atol=1e-3)


def test_logits_settles_what_the_values_leave_open(tmp_path):
    scores = np.array([[[0, 1, 0]]], np.float32)
    assert read(tmp_path, scores, ["a", "b"])["score"] == 1
    softened = pytest.approx(np.e / (np.e + 2), abs=1e-4)
    assert read(tmp_path, scores, ["a", "b"], logits=True)["score"] == softened
    assert read(tmp_path, scores.astype(np.int64), ["a", "b"], logits=True)["score"] == softened


def test_a_tensor_of_any_length_is_checked_as_it_comes(tmp_path):
    with pipeline_of(
        tmp_path,
        inputs={"x": {"type": "float32", "shape": [1, "time", "classes"]}},
        steps={"read": {"op": "ctc_decode", "from": "x", "alphabet": ["a"]}},
        outputs=OUTPUTS,
    ) as pipeline:
        assert pipeline.run(x=np.zeros((1, 0, 2), np.float32))["text"] == ""
        for classes, message in [(0, "no axis of classes"), (5, "has 5 classes")]:
            with pytest.raises(tarn.TarnError, match=message):
                pipeline.run(x=np.zeros((1, 3, classes), np.float32))


def test_a_models_else_is_read_where_it_is_skipped(tmp_path):
    g = Graph(tmp_path)
    g.save(g.Softmax(g.Neg(g.input(1, 1, 3))))
    with pipeline_of(
        tmp_path,
        inputs={"x": {"type": "float32", "shape": [1, 1, 3]}},
        models={"net": "model.onnx"},
        steps={
            "first": {"op": "to_number", "from": "x", "index": 0},
            "odds": {"model": "net", "from": "x", "when": {"first": 0.25}, "else": "x"},
            "read": {"op": "ctc_decode", "from": "odds", "alphabet": ["a", "b"]},
        },
        outputs=OUTPUTS,
    ) as pipeline:
        for first, text in [(0.25, "a"), (0.125, "b")]:
            assert pipeline.run(x=np.array([[[first, 0, 0.75]]], np.float32))["text"] == text


def read_stripes(folder, alphabet, lines, softmax_step, **settings):
    """Each line is a row of pixels, whose colours are the classes: black, red, green and blue."""
    g = Graph(folder)
    columns = g.Transpose(g.Squeeze(g.input(1, 3, 1, 8), [2]), perm=[0, 2, 1])
    g.save(g.Add(g.MatMul(columns, np.eye(3, 4, 1) * 8), [4.0, 0, 0, 0]))
    steps = {
        "line": {"op": "crop", "from": {"image": "page", "region": "regions.quad"}},
        "line_in": {"op": "to_tensor", "from": "line", "height": 1},
        "logits": {"model": "net", "from": "line_in"},
        "odds": {"op": "softmax", "from": "logits"},
        "read": {"op": "ctc_decode", "from": "odds" if softmax_step else "logits"},
    }
    steps["read"] |= {"alphabet": alphabet, **settings}
    quads = {"fields": {"quad": "read.character_quad"}}
    page = np.zeros((len(lines), max(map(len, lines)), 3), np.uint8)
    for row, line in enumerate(lines):
        page[row, : len(line)] = np.eye(4, 3, -1)[line] * 255
    with pipeline_of(
        folder,
        inputs={"page": "image", "regions": "boxes"},
        models={"net": "model.onnx"},
        steps=steps,
        outputs={"lines": {"fields": {"text": "read.text", "quads": quads}}},
    ) as pipeline:
        regions = [[0, row, len(line), row + 1] for row, line in enumerate(lines)]
        got = pipeline.run(page=page, regions=regions)["lines"]
    spans = [[(x["quad"][0][0], x["quad"][1][0]) for x in line["quads"]] for line in got]
    return [line["text"] for line in got], spans


@pytest.mark.parametrize("softmax_step", [False, True])
def test_each_item_has_its_own_text_and_quads(softmax_step, tmp_path):
    lines = [[1, 1, 0, 2], [3, 0, 3, 3], [0, 2], [2, 1, 1, 1]] * 20
    texts, spans = read_stripes(tmp_path, list("abc"), lines, softmax_step)
    assert texts == ["ab", "cc", "b", "ba"] * 20
    assert spans == [[(0, 2), (3, 4)], [(0, 1), (2, 4)], [(1, 2)], [(0, 1), (1, 4)]] * 20


# A to F stand for Hebrew letters, U to Z for Arabic ones, ^ and ~ for Arabic vowel marks, ` for a
# Latin accent, and @ and & for Arabic digits.
SCRIPTS = str.maketrans(
    "ABCDEFUVWXYZ^~`@&",
    "\u05d0\u05d1\u05d2\u05d3\u05d4\u05d6\u0628\u062a\u062c\u062f\u0631\u0633"
    "\u064e\u0651\u0300\u0661\u0662",
)


@needs_fribidi
@pytest.mark.parametrize(
    ("seen", "typed"),
    [
        ("FED CBA", "ABC DEF"),
        ("25 ZYX WVU", "UVW XYZ 25"),
        ("!FED 1,234.5 CBA", "ABC 1,234.5 DEF!"),
        ("@& WVU", "UVW @&"),
        ("FED model 15 pro CBA", "ABC model 15 pro DEF"),
        ("$5.5 net CBA", "ABC $5.5 net"),
        ("pro ,2024 WVU", "UVW 2024, pro"),
        ("ZYX a4-80 WVU", "UVW a4-80 XYZ"),
        # After Arabic, signs do not belong to a number as they do after Hebrew.
        ("FED 50% 10-12 CBA", "ABC 10-12 50% DEF"),
        ("ZYX %50 12-10 WVU", "UVW 10-12 50% XYZ"),
        ("%50 WVU", "UVW 50%"),
        ("[FE] (D) CBA", "ABC (D) [EF]"),
        ("F (see p) CBA", "ABC (see p) F"),
        ("F f(x) CBA", "ABC f(x) F"),
        ("12 (a) CBA", "ABC (a) 12"),
        ("«CBA» (1", "1) «ABC»"),
        ("(hello) 12 34!", "(hello) 12 34!"),
        ("^ZY ^W^~V^U", "U^V~^W^ YZ^"),
        ("Z^Y W^V~^U^", "U^V~^W^ YZ^"),
        ("cafe` ^VU", "UV^ cafe`"),
        ("e`^VU", "UV^e`"),
        ("^", "^"),
        ("^ U", "U ^"),
        (["W", "UV^", " ", "12", "fi", " ", "XY"], ["XY", " ", "12", "fi", " ", "UV^", "W"]),
    ],
)
def test_right_to_left_text_comes_as_it_is_typed(seen, typed, tmp_path):
    seen, typed = ([entry.translate(SCRIPTS) for entry in line] for line in (seen, typed))
    alphabet = sorted(set(seen))
    path = [index for entry in seen for index in (alphabet.index(entry) + 1, 0)]
    got = read(tmp_path, spelling(path, len(alphabet) + 1), alphabet, direction="rtl")
    assert (got["text"], got["characters"]) == ("".join(typed), typed)


@needs_fribidi
def test_right_to_left_characters_keep_their_quads(tmp_path):
    alphabet = list("12A".translate(SCRIPTS))
    texts, spans = read_stripes(tmp_path, alphabet, [[1, 2, 2, 3, 0, 3]], False, direction="rtl")
    assert (texts, spans) == (["AA12".translate(SCRIPTS)], [[(5, 6), (3, 4), (0, 1), (1, 3)]])


def test_only_right_to_left_text_needs_fribidi(tmp_path):
    read(tmp_path, ODDS, ["a", "b"], direction="ltr")
    config = tmp_path / "config.yaml"
    (tmp_path / "libfribidi.so.0").touch()
    folders = [str(tmp_path), *os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)]
    hidden = os.environ | {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders))}

    def check():
        command = [COMMAND, "check", config, "--device", "cpu"]
        return subprocess.run(command, env=hidden, capture_output=True, text=True, check=False)

    assert check().returncode == 0
    config.write_text(config.read_text().replace('"ltr"', '"rtl"'))
    refused = check()
    assert refused.returncode != 0
    assert "install the package libfribidi0" in refused.stderr
