"""The `track` step, and the answers that later steps keep for its tracks."""

import json
import re

import numpy as np
import pytest
from graphs import Graph, pipeline_of

import tarn
from bench.tracking import own, scenes

FIELDS = {"id": "tracks.id", "age": "tracks.age", "index": "tracks.index"}
RED, GREEN, BLUE = np.eye(3, dtype=np.uint8) * 255


def box(x, y=0, score=0.9, side=40):
    return [x, y, x + side, y + side, score]


def follow(folder, frames, field="id", **settings):
    """For each frame, that field of each box in the order given, or None for one with no track."""
    steps = {"tracks": {"op": "track", "from": "boxes", **settings}}
    outputs = {"tracks": {"fields": FIELDS}}
    with pipeline_of(folder, inputs={"boxes": "boxes"}, steps=steps, outputs=outputs) as pipeline:
        camera = pipeline.sequence()
        answers = [camera.run(boxes=np.reshape(boxes, (-1, 5)))["tracks"] for boxes in frames]
    found = [{item["index"]: item[field] for item in items} for items in answers]
    return [[own.get(i) for i in range(len(f))] for own, f in zip(found, frames, strict=True)]


def test_ids_are_integers_that_follow_the_boxes_in_any_order(tmp_path):
    frames = [[box(0), box(100)], [box(104), box(3)], [box(6), box(108)]]
    assert json.dumps(follow(tmp_path, frames)) == "[[1, 2], [2, 1], [1, 2]]"
    assert follow(tmp_path, frames, "age") == [[0, 0], [1, 1], [2, 2]]


def test_a_track_is_tentative_until_it_has_been_seen_in_a_row(tmp_path):
    frames = [[], [box(0), box(100)], [box(0)], [box(0), box(100)], [box(0), box(100)]]
    assert follow(tmp_path, frames) == [[], [None, None], [1], [1, None], [1, 2]]
    assert follow(tmp_path, frames, "age")[-1] == [2, 0]
    assert follow(tmp_path, frames, min_frames=1)[1] == [1, 2]


def test_a_weak_box_carries_a_track_on_but_starts_none(tmp_path):
    frames = [[box(0), box(100, score=0.2)], [box(2, score=0.2), box(100, score=0.2)]]
    assert follow(tmp_path, [*frames, [box(4, score=0.05)]]) == [[1, None], [1, None], [None]]


@pytest.mark.parametrize(("gap", "found"), [(5, 1), (6, 2)])
def test_a_lost_track_coasts_for_lost_frames(tmp_path, gap, found):
    frames = [[box(12 * i)] if not 10 <= i < 10 + gap else [] for i in range(12 + gap)]
    assert follow(tmp_path, frames, lost_frames=5)[-1] == [found]


def test_objects_that_pass_through_each_other_keep_their_ids(tmp_path):
    frames = [[box(8 * i), box(240 - 8 * i, 3)] for i in range(30)]
    assert follow(tmp_path, frames) == [[1, 2]] * 30


def test_a_lost_track_follows_a_jolt_of_the_camera(tmp_path):
    still, hidden = [box(100 * i) for i in range(4)], box(500, side=10)
    moved = [box(100 * i + 15) for i in range(4)]
    assert follow(tmp_path, [[*still, hidden], still, moved, [box(515, side=10)]])[-1] == [5]


@pytest.mark.parametrize("speed", [6, 20])
def test_an_object_that_turns_straight_back_keeps_its_id(tmp_path, speed):
    assert follow(tmp_path, [[box(speed * abs(i - 30))] for i in range(60)]) == [[1]] * 60


def test_pairs_are_the_best_as_a_whole_and_not_one_by_one(tmp_path):
    assert follow(tmp_path, [[box(0), box(22)], [box(12), box(36)]])[1] == [1, 2]


def test_boxes_with_no_area_are_passed_over(tmp_path):
    assert follow(tmp_path, [[box(0, side=0), box(50)]] * 2) == [[None, 1]] * 2


def test_past_max_tracks_the_lost_go_first_and_then_the_weakest(tmp_path):
    frames = [[box(0), box(100)], [box(0), box(200, score=0.6), box(300)], [box(100)]]
    assert follow(tmp_path, frames, max_tracks=2, min_frames=1) == [[1, 2], [1, None, 3], [4]]


def test_a_crowd_and_a_heap(tmp_path):
    grid = [box(i % 140 * 30, i // 140 * 30) for i in range(20_000)]
    moved = (np.array(grid) + np.array([3, 2, 3, 2, 0]))[::-1]
    first, second = follow(tmp_path, [grid, moved], max_tracks=20_000)
    assert first == second[::-1] == list(range(1, 20_001))
    heap = [box(0)] * 2000
    assert [len(set(ids) - {None}) for ids in follow(tmp_path, [heap] * 2, min_frames=1)] == [
        1000
    ] * 2


def test_idf1_on_scenes_with_known_identities():
    """bench.tracking compares this with published trackers, of which the best gets 0.62 here."""
    scoring = pytest.importorskip("bench.tracking.scoring", reason="it needs SciPy")
    frames = scenes.generate(scenes.KINDS["all at once"], seed=200, length=150)
    assert scoring.idf1(frames, [(frame.ids, frame.boxes) for frame in frames]) == 1
    assert scoring.idf1(frames, own.track(frames)) > 0.68


class Colours:
    """A pipeline that tracks given boxes, and has a model find their mean colour."""

    def __init__(self, folder, steps, fields, **sections):
        graph = Graph(folder)
        graph.save(graph.Flatten(graph.GlobalAveragePool(graph.input(1, 3, 4, 4))))
        chain = {
            "tracks": {"op": "track", "from": "boxes", "min_frames": 1, "lost_frames": 2},
            "patch": {"op": "crop", "from": {"image": "frame", "region": "tracks.quad"}},
            "patch_in": {"op": "to_tensor", "from": "patch", "height": 4, "width": 4},
            "means": {"model": "mean", "from": "patch_in"},
            "kind": {"op": "classify", "from": "means", "labels": ["red", "green", "blue"]},
        }
        self.folder = folder
        self.pipeline = pipeline_of(
            folder,
            inputs={"frame": "image", "boxes": "boxes"},
            models={"mean": "model.onnx"},
            steps={name: chain.get(name, {}) | steps.get(name, {}) for name in chain | steps},
            outputs={name: {"fields": {"value": value}} for name, value in fields.items()},
            **sections,
        )
        self.camera = self.pipeline.sequence()
        self.rows_before = 0
        self.rows()

    def see(self, colour, *boxes, output="kind", **options):
        frame = np.full((50, 200, 3), colour)
        answer = self.camera.run(frame=frame, boxes=np.reshape(boxes, (-1, 5)), **options)
        return [item["value"] for item in answer[output]]

    def rows(self):
        """Those that the model has run since the last call."""
        before = self.rows_before
        self.rows_before = self.pipeline.accounts()["models"]["mean"]["rows"]
        return self.rows_before - before

    def reload(self, before="", after=""):
        path = self.folder / "config.yaml"
        assert before in path.read_text()
        path.write_text(path.read_text().replace(before, after))
        self.pipeline.reload()


ONCE = {"kind": {"per_track": "once"}}
KIND = {"kind": "kind.label"}


def test_a_chain_runs_once_for_each_track(tmp_path):
    colours = Colours(tmp_path, ONCE, KIND)
    assert (colours.see(RED, box(0), box(50)), colours.rows()) == (["red", "red"], 2)
    assert (colours.see(GREEN, box(100), box(0)), colours.rows()) == (["green", "red"], 1)
    assert colours.see(BLUE, box(0), box(50), box(100)) == ["red", "red", "green"]
    assert colours.rows() == 0


def test_every_so_many_frames_by_each_tracks_own_count(tmp_path):
    colours = Colours(tmp_path, {"kind": {"per_track": {"every": 2}}}, KIND)
    assert colours.see(RED, box(0)) == ["red"]
    assert colours.see(GREEN, box(0), box(50)) == ["red", "green"]
    assert colours.see(BLUE, box(0), box(50)) == ["blue", "green"]
    assert (colours.see(RED, box(0), box(50)), colours.rows()) == (["blue", "red"], 4)


def test_a_track_stays_due_until_its_condition_holds(tmp_path):
    when = {"when": {"tracks.score": {"above": 0.8}}}
    colours = Colours(tmp_path, ONCE | {"patch": when}, KIND)
    seen = [(RED, 0.6), (GREEN, 0.9), (BLUE, 0.6), (BLUE, 0.9)]
    assert [colours.see(c, box(0, score=s))[0] for c, s in seen] == [None] + ["green"] * 3


def test_a_step_that_something_else_needs_still_runs(tmp_path):
    colours = Colours(tmp_path, ONCE, KIND | {"means": "means"})
    colours.see(RED, box(0))
    assert colours.see(GREEN, box(0), output="means")[0][0] == pytest.approx([0, 1, 0], abs=1e-5)
    assert (colours.see(BLUE, box(0)), colours.rows()) == (["red"], 3)
    assert (colours.see(BLUE, box(0), outputs=["kind"]), colours.rows()) == (["red"], 0)


def test_two_keepers_share_a_model_and_a_tensor_can_be_kept(tmp_path):
    soft = {"soft": {"op": "scale", "from": "means", "factor": 2, "per_track": {"every": 2}}}
    after = {"red": {"op": "to_number", "from": "soft", "index": 0}}
    colours = Colours(tmp_path, ONCE | soft | after, KIND | {"red": "red"})
    reds = [colours.see(colour, box(0), output="red")[0] for colour in (RED, BLUE, BLUE, RED)]
    assert reds == pytest.approx([2, 2, 0, 0], abs=1e-5)
    assert (colours.see(GREEN, box(0)), colours.rows()) == (["red"], 3)


def test_an_answer_is_whole_whichever_outputs_were_asked_for(tmp_path):
    colours = Colours(tmp_path, {"means": {"per_track": "once"}}, KIND | {"id": "tracks.id"})
    assert colours.see(RED, box(0), outputs=["id"], output="id") == [1]
    assert [colours.see(colour, box(0)) for colour in (GREEN, BLUE)] == [["green"]] * 2


def test_sets_within_a_track_are_skipped_too(tmp_path):
    steps = {
        "tiles": {"op": "tile", "from": "patch", "height": 20, "width": 20, "overlap": 0},
        "patch_in": {"from": "tiles"},
        "best": {"op": "reduce", "from": "kind.index", "by": "max", "per_track": "once"},
    }
    colours = Colours(tmp_path, steps, {"kind": "best"})
    assert (colours.see(GREEN, box(0)), colours.rows()) == ([1], 4)
    assert (colours.see(BLUE, box(0), box(50)), colours.rows()) == ([1, 2], 4)


def test_a_subset_of_tracks_has_their_ids_and_can_keep_answers(tmp_path):
    steps = ONCE | {
        "settled": {"op": "filter", "from": "tracks", "where": {"tracks.age": {"at_least": 1}}},
        "patch": {"from": {"image": "frame", "region": "settled.quad"}},
    }
    colours = Colours(tmp_path, steps, KIND | {"id": "settled.id"})
    assert [colours.see(colour, box(0)) for colour in (RED, GREEN, BLUE)] == [[], *[["green"]] * 2]
    assert colours.see(RED, box(50), box(0), output="id") == [1]


def test_more_tracks_than_a_chunk(tmp_path):
    colours = Colours(tmp_path, ONCE, KIND)
    boxes = [box(i % 40 * 5, i // 40 * 5, side=4) for i in range(200)]
    colours.see(RED, *boxes[::2])
    assert (colours.see(BLUE, *boxes), colours.rows()) == (["red", "blue"] * 100, 200)


def test_answers_go_with_their_tracks(tmp_path):
    colours, sizes = Colours(tmp_path, ONCE, KIND), []
    for number in range(40):
        colours.see(RED, box(number % 4 * 50))
        sizes.append(colours.pipeline.accounts()["sequences"]["state_bytes"])
    assert colours.rows() == 40
    assert set(sizes[2:]) == {sizes[2]}


def test_per_class_keeps_labels_apart(tmp_path):
    ports = {"quad": "boxes.quad", "label": "kind.label"}
    for per_class, ids in {False: [1, 1, 1], True: [1, 2, 1]}.items():
        steps = {
            "patch": {"from": {"image": "frame", "region": "boxes.quad"}},
            "tracks": {"from": ports, "per_class": per_class},
        }
        colours = Colours(tmp_path, steps, {"kind": "tracks.id"})
        assert [colours.see(colour, box(0))[0] for colour in (RED, BLUE, RED)] == ids


def test_a_reload_keeps_tracks_and_the_answers_of_steps_that_are_the_same(tmp_path):
    colours = Colours(tmp_path, ONCE, KIND | {"age": "tracks.age"})
    colours.see(RED, box(0))
    colours.reload()
    assert colours.see(GREEN, box(0)) == ["red"]
    colours.reload('"lost_frames": 2', '"lost_frames": 9')
    assert colours.see(GREEN, box(0)) == ["red"]
    colours.reload('"height": 4', '"height": 8')
    assert colours.see(GREEN, box(0)) == ["green"]
    other = Graph(tmp_path)
    other.path = tmp_path / "other.onnx"
    other.save(other.Flatten(other.GlobalMaxPool(other.input(1, 3, 4, 4))))
    colours.pipeline.swap_model("mean", other.path)
    assert colours.see(BLUE, box(0)) == ["blue"]
    assert colours.see(RED, box(0), output="age") == [5]
    size = colours.pipeline.accounts()["sequences"]["state_bytes"]
    colours.reload("tracks", "renamed")
    assert colours.see(RED, box(0)) == ["red"]
    assert colours.see(RED, box(0), output="age") == [1]
    assert colours.pipeline.accounts()["sequences"]["state_bytes"] == size


@pytest.mark.parametrize(
    ("steps", "fields", "message"),
    [
        ({"kind": {"per_track": True}}, KIND, "must be 'once' or {every: FRAMES}"),
        ({"kind": {"per_track": {"every": 0}}}, KIND, "'every' must be a whole number from 1"),
        ({"patch": {"per_track": "once"}}, KIND, "give 'per_track' to the last step of the chain"),
        (ONCE, {"kind": "kind.top_label"}, "but not a set of items"),
        (
            ONCE | {"patch": {"from": {"image": "frame", "region": "boxes.quad"}}},
            KIND,
            "each item of a 'track' step, but it runs for each item of 'boxes'",
        ),
        ({"tracks": {"per_class": True}}, KIND, "'per_class' applies only to items with a label"),
        ({"tracks": {"low_score": 0.9}}, KIND, "'low_score' applies only up to 'high_score'"),
        (
            {
                "tiles": {"op": "tile", "from": "patch", "height": 8, "width": 8},
                "again": {"op": "track", "from": "tiles"},
            },
            KIND,
            "name the outermost set in its 'across'",
        ),
    ],
)
def test_mistakes_are_explained(tmp_path, steps, fields, message):
    with pytest.raises(tarn.BadConfigError, match=r"config.yaml:1:\d+: .*" + re.escape(message)):
        Colours(tmp_path, steps, fields)
