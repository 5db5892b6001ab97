"""rotate, orient, join, assign and an output's reading order, on boxes that the caller gives.

Each box of the photo has one colour, and the colour's name stands for its text.
"""

import re

import numpy as np
import pytest
from seeded import fields, load

import tarn

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
INPUTS = {"photo": "image", "words": "boxes", "areas": "boxes"}


def naming(step, boxes, labels=tuple(COLOURS)):
    """Steps that label each of the boxes by its colour."""
    return {
        f"{step}_crop": {"op": "crop", "from": {"image": "photo", "region": f"{boxes}.quad"}},
        f"{step}_in": {"op": "to_tensor", "from": f"{step}_crop", "height": 1, "width": 1},
        step: {"op": "classify", "from": f"{step}_in", "labels": list(labels)},
    }


def run(folder, steps, outputs, words, areas=(), **choices):
    photo = np.zeros((400, 400, 3), np.uint8)
    for (left, top, right, bottom), colour in words:
        photo[top:bottom, left:right] = COLOURS[colour]
    inputs = {
        "words": np.array([box for box, _ in words], np.float32).reshape(-1, 4),
        "areas": np.array(areas, np.float32).reshape(-1, 5),
    }
    with load(folder, naming("name", "words") | steps, outputs, inputs=INPUTS) as pipeline:
        return pipeline.run(photo=photo, **inputs, **choices)


GRID = [
    ((100, 40, 160, 60), "red"),
    ((0, 0, 60, 20), "green"),
    ((0, 40, 60, 60), "blue"),
    ((100, 0, 160, 20), "blue"),
]


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ({}, "green blue\nblue red"),
        ({"direction": "rtl"}, "blue green\nred blue"),
        ({"separator": "", "row_separator": "%s"}, "greenblue%sbluered"),
        ({"sort": False, "row_separator": ","}, "red,green,blue,blue"),
    ],
)
def test_join(tmp_path, settings, text):
    steps = {"all": {"op": "join", "from": "name.label"} | settings}
    assert run(tmp_path, steps, {"text": "all"}, GRID) == {"text": text}
    assert run(tmp_path, steps, {"text": "all"}, []) == {"text": ""}


def test_an_output_is_ordered_by_quads_too(tmp_path):
    order = {"from": "words.quad", "text": "name.label", "columns": True, "direction": "rtl"}
    outputs = {"words": fields("words", "index") | {"reading_order": order}}
    assert [word["index"] for word in run(tmp_path, {}, outputs, GRID)["words"]] == [3, 1, 0, 2]


def regions_of(folder, words, areas, **settings):
    steps = {
        "sure": {"op": "filter", "from": "areas", "min_score": 0.2},
        "held": {"op": "assign", "from": {"text": "name.label"}, "regions": "sure"} | settings,
        "text": {"op": "join", "from": {"text": "held.item_text", "row": "held.item_row"}},
    }
    region = {"fields": {"text": "text"} | fields("held", "label", "score", "quad")["fields"]}
    regions = run(folder, steps, {"regions": region}, words, areas)["regions"]
    return [(r["text"], r["label"], r["score"], r["quad"][0] + r["quad"][2]) for r in regions]


def test_assign_gives_each_item_to_one_region_and_loses_none(tmp_path):
    words = [*GRID, ((0, 200, 60, 220), "red"), ((0, 222, 80, 242), "green")]
    words += [((0, 370, 60, 390), "blue")]
    picture, inner, outer = (0, 100, 200, 190), (90, 30, 170, 70), (0, 0, 200, 80)
    twin, unsure = (0, 0, 201, 81), (0, 190, 300, 300)
    areas = [(*picture, 0.5), (*inner, 0.25), (*twin, 1), (*outer, 0.75), (*unsure, 0.125)]
    assert regions_of(tmp_path, words, areas) == [
        ("green blue\nblue", None, 0.75, [*outer]),
        ("red", None, 0.25, [*inner]),
        ("", None, 0.5, [*picture]),
        ("red\ngreen", "outside", None, [0, 200, 80, 242]),
        ("blue", "outside", None, [0, 370, 60, 390]),
    ]
    assert regions_of(tmp_path, [], []) == []


def test_assign_can_keep_a_row_whole_and_asks_for_a_share(tmp_path):
    left = [(0, 0, 24, 70, 1)]
    assert regions_of(tmp_path, GRID, left, outside="rest") == [
        ("", None, 1, [0, 0, 24, 70]),
        ("green blue\nblue red", "rest", None, [0, 0, 160, 60]),
    ]
    texts = [text for text, *_ in regions_of(tmp_path, GRID, left, min_share=0.3)]
    assert texts == ["green\nblue", "blue", "red"]
    assert regions_of(tmp_path, GRID, left, min_share=0.3, whole_rows=True) == [
        ("green blue\nblue red", None, 1, [0, 0, 160, 70])
    ]


def first_corners(folder, words, step):
    """Red, green and blue say to turn a box by 0, 180 and 90 degrees."""
    steps = naming("turn", "words", [0, 180, 90]) | {
        "guess": {"op": "rotate", "from": {"image": "turn_crop", "degrees": "turn.label"}},
        "upright": {"op": "orient", "from": {"image": "guess", "confidence": "turn.score"}},
        "wary": {"op": "orient", "from": {"image": "guess", "confidence": "turn.score"}},
    }
    steps["wary"]["min_confidence"] = 1.5
    quads = run(folder, steps, {"quads": step}, words)["quads"]
    names = []
    for quad, ((left, top, right, bottom), _) in zip(quads, words, strict=True):
        names.append([[left, top], [right, top], [right, bottom], [left, bottom]].index(quad[0]))
    return names


LONG, SHORT, DIGIT = (0, 0, 300, 20), (0, 100, 60, 120), (0, 200, 12, 222)


def test_rotate_takes_its_angle_from_a_label(tmp_path):
    words = [(LONG, "red"), (SHORT, "green"), (DIGIT, "blue")]
    assert first_corners(tmp_path, words, "guess") == [0, 2, 3]


def test_short_images_follow_the_page_and_long_sure_ones_do_not(tmp_path):
    second, third, label = (0, 30, 300, 50), (0, 60, 200, 80), (350, 100, 370, 180)
    for page, other, corner in [("red", "green", 0), ("green", "red", 2)]:
        words = [(LONG, page), (second, page), (third, other), (SHORT, other), (DIGIT, "blue")]
        words += [(label, "blue")]
        expected = [corner, corner, 2 - corner, corner, corner, 3]
        assert first_corners(tmp_path, words, "upright") == expected
    assert first_corners(tmp_path, words, "wary") == [0, 0, 0, 0, 0, 3]


def test_a_lone_image_is_turned_only_if_it_is_long_enough_to_tell(tmp_path):
    assert first_corners(tmp_path, [((0, 0, 50, 20), "green")], "upright") == [0]
    assert first_corners(tmp_path, [((0, 0, 90, 20), "green")], "upright") == [2]


def test_an_angle_that_is_no_quarter_turn_fails_its_request(tmp_path):
    steps = {"turned": {"op": "rotate", "from": {"image": "photo", "degrees": "words.index"}}}
    assert run(tmp_path, steps, {"quad": "turned"}, GRID[:1])["quad"][0][0] == [0, 0]
    with pytest.raises(tarn.BadInputError, match="1 is not a multiple of 90"):
        run(tmp_path, steps, {"quad": "turned"}, GRID)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"op": "rotate", "from": "photo"}, "needs 'degrees', either as a setting or"),
        (
            {"op": "rotate", "from": {"image": "photo", "degrees": "name.index"}, "degrees": 90},
            "either as a setting or",
        ),
        ({"op": "rotate", "from": {"image": "photo", "degrees": "name.label"}}, "may be 'red'"),
        ({"op": "rotate", "from": {"image": "photo", "degrees": "words.quad"}}, "not a quad"),
        ({"op": "orient", "from": "photo"}, "exists only once"),
        ({"op": "orient", "from": "name_crop", "min_confidence": 1}, "only with a confidence"),
        ({"op": "join", "from": "name.score"}, "takes text"),
        ({"op": "join", "from": "name.label", "sort": False, "columns": True}, "where it sorts"),
        ({"op": "assign", "from": "words", "regions": "photo"}, "not a set of items with a 'quad'"),
        ({"op": "assign", "from": "words", "regions": "name"}, "not a set of items with a 'quad'"),
        ({"op": "assign", "from": "words", "regions": "areas", "keep_empty": "a"}, "with a label"),
    ],
)
def test_a_mistake_is_named_at_load(tmp_path, step, message):
    with pytest.raises(tarn.BadConfigError, match=re.escape(message)):
        run(tmp_path, {"step": step}, {"index": "words.index"}, GRID)
