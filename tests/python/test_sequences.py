"""Sequences from Python, their limits, and models whose outputs are fed back."""

import copy
import gc
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from graphs import DEVICE, Graph, pipeline_of

import tarn
from bench.paths import MODELS

SILERO = MODELS.parent / "published/silero_vad.onnx"


def recurrent(folder, build, state, feedback=None, step=(), **sections):
    """`build` takes the graph, a row and the state, and gives the output and the next state."""
    graph = Graph(folder)
    kept, row = graph.given(state), graph.input(1, 2)
    output, following = build(graph, row, kept)
    graph.save([output, following])
    typed = onnx.load(graph.path)
    typed.graph.output[1].type.tensor_type.elem_type = typed.graph.input[
        0
    ].type.tensor_type.elem_type
    onnx.save(typed, graph.path)
    entry = {"from": following, "shape": np.shape(state)} | (feedback or {})
    model = {"model": "cell", "from": "row", "feedback": {kept: entry}, "outputs": {"y": output}}
    return pipeline_of(
        folder,
        inputs={"row": {"type": "float32", "shape": [1, "n"]}},
        models={"cell": "model.onnx"},
        steps={"first": {"op": "to_number", "from": "row", "index": 0}, "cell": model | dict(step)},
        outputs={"y": "cell.y", "first": "first"},
        **sections,
    )


def adder(folder, **options):
    def build(g, row, state):
        total = g.Add(state, row)
        return g.Identity(total), g.Identity(total)

    return recurrent(folder, build, np.zeros((1, 2)), **options)


def add(sender, number, **options):
    answer = sender.run(row=np.full((1, 2), number, np.float32), **options)
    return answer.get("y") and answer["y"][0][0]


def counts(pipeline):
    return pipeline.accounts()["sequences"]


def test_each_sequence_has_its_own_state_and_a_plain_request_has_none(tmp_path):
    pipeline = adder(tmp_path, feedback={"initial": 100})
    with pipeline.sequence() as a, pipeline.sequence() as b:
        senders = a, b, pipeline, a, pipeline, b, a
        assert [add(sender, 1) for sender in senders] == [101, 101, 101, 102, 101, 102, 103]
        a.restart()
        assert (add(a, 1), counts(pipeline)["open"]) == (101, 2)
        assert 'tarn_sequences_open{pipeline="config.yaml"} 2' in tarn.metrics(pipeline)
        assert "Open sequences: 2" in pipeline.accounts_table()
    assert counts(pipeline) == {"open": 0, "state_bytes": 0, "started": 3, "expired": 0}
    with pytest.raises(ValueError, match="this Sequence is closed"):
        add(a, 1)


def test_a_sequence_lasts_as_long_as_its_last_copy_and_may_outlast_the_pipeline(tmp_path):
    pipeline = adder(tmp_path)
    sequence = pipeline.sequence()
    add(sequence, 1)
    twin = copy.deepcopy(sequence)
    sequence.close()
    assert add(twin, 1) == 2
    del twin
    gc.collect()
    assert counts(pipeline)["open"] == 0
    sequence = pipeline.sequence()
    pipeline.close()
    assert [add(sequence, 1), add(sequence, 1)] == [1, 2]


def test_threads_that_share_a_sequence_lose_no_request(tmp_path):
    sequence = adder(tmp_path).sequence()
    with ThreadPoolExecutor(8) as threads:
        assert sorted(threads.map(add, [sequence] * 100, [1] * 100)) == list(range(1, 101))


def test_a_request_that_fails_or_skips_the_step_leaves_the_state(tmp_path):
    sequence = adder(tmp_path, step={"when": {"first": {"above": 0}}}).sequence()
    for total in (1, 2):
        with pytest.raises(tarn.TarnError):
            sequence.run(row=np.ones((1, 3), np.float32))
        with pytest.raises(tarn.TimedOutError):
            add(sequence, 50, timeout=-1)
        assert add(sequence, -50) is add(sequence, 50, outputs=["first"]) is None
        assert add(sequence, 1) == total


def test_the_number_is_limited_and_idle_ones_expire_by_themselves(tmp_path):
    pipeline = adder(tmp_path, sequences={"max": 2})
    assert pipeline.describe()["sequences"] == {"max": 2, "idle_seconds": 60}
    a, b, c = (pipeline.sequence() for _ in range(3))
    assert add(a, 1) == add(b, 1) == 1
    with pytest.raises(tarn.BusyError, match="limit of 2 are open; end one, or raise 'max'"):
        add(c, 1)
    path = tmp_path / "config.yaml"
    path.write_text(path.read_text().replace('"max": 2', '"idle_seconds": 0.01'))
    pipeline.reload()
    deadline = time.monotonic() + 30
    while counts(pipeline)["open"] and time.monotonic() < deadline:
        time.sleep(0.01)
    assert counts(pipeline) == {"open": 0, "state_bytes": 0, "started": 2, "expired": 2}
    with pytest.raises(tarn.BadInputError, match=r"expired after 0\.01 idle seconds"):
        add(a, 1)
    a.restart()
    assert add(a, 1) == add(c, 1) == 1


def test_a_pipeline_with_no_state_says_nothing_of_sequences(tmp_path):
    steps = {"tracks": {"op": "track", "from": "boxes"}}
    outputs = {"scores": "boxes.score"}
    pipeline = pipeline_of(tmp_path, inputs={"boxes": "boxes"}, steps=steps, outputs=outputs)
    assert pipeline.sequence().run(boxes=[[0, 0, 1, 1]]) == {"scores": [1]}
    assert "sequences" not in pipeline.describe() | pipeline.accounts()


def test_state_may_grow_from_nothing_up_to_its_limit(tmp_path):
    def build(g, row, state):
        rows = g.Concat(state, row, axis=0)
        return g.ReduceSum(rows, [0]), rows

    sequence = recurrent(tmp_path, build, np.zeros((0, 2)), sequences={"max_state": 256}).sequence()
    totals = []
    with pytest.raises(tarn.BadInputError, match=r"past the limit of 256 bytes.*raise 'max_state'"):
        totals.extend(add(sequence, 1) for _ in range(40))
    assert len(totals) > 16
    assert totals == list(range(1, len(totals) + 1))


def test_integers_are_fed_back_exactly(tmp_path):
    def build(g, row, state):
        return g.Add(row, g.Cast(g.Mod(state, 7), to=1)), g.Mul(state, 1003)

    sequence = recurrent(tmp_path, build, np.int64(1), {"initial": 3}).sequence()
    assert add(sequence, 0) == 3
    assert [add(sequence, 0) for _ in range(3)] == [3 * 1003**n % 7 for n in (1, 2, 3)]


def test_state_outlasts_a_reload_but_not_another_model(tmp_path):
    pipeline = adder(tmp_path)
    sequence = pipeline.sequence()
    add(sequence, 5)
    pipeline.reload()
    assert add(sequence, 1) == 6
    other = tmp_path / "other.onnx"
    other.write_bytes((tmp_path / "model.onnx").read_bytes().replace(b"test", b"next"))
    pipeline.swap_model("cell", other)
    assert [add(sequence, 1), add(sequence, 1)] == [1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"feedback": {"from": "Identity2_1"}}, "no output 'Identity2_1'; did you mean"),
        ({"feedback": {"shape": None}}, "so give its first shape"),
        ({"feedback": {"shape": [2]}}, "the model takes 'input0' as"),
        ({"feedback": {"shape": [1, "n"]}}, "a size must be a whole number"),
        ({"step": {"feedback": {"h": "Identity2_0"}}}, "model 'cell' has no input 'h'"),
        ({"step": {"from": {"input0": "row", "input1": "row"}}}, "both 'from' and 'feedback'"),
        ({"sequences": {"idle": 1}}, "'sequences' has no setting 'idle'"),
        ({"sequences": {"max": 0}}, "'max' must be a whole number from 1 to 65536"),
    ],
)
def test_mistakes_are_explained(tmp_path, options, message):
    with pytest.raises(tarn.BadConfigError, match=r"config.yaml:1:\d+: .*" + re.escape(message)):
        adder(tmp_path, **options)


def test_an_output_that_cannot_be_the_next_input_fails_its_own_request(tmp_path):
    pipeline = recurrent(tmp_path, lambda g, x, h: (g.Add(x, h), g.Squeeze(x)), np.zeros((1, 2)))
    with pytest.raises(tarn.BadConfigError, match="is 2, so it cannot feed 'input0'"):
        add(pipeline.sequence(), 1)


@pytest.mark.skipif(not SILERO.exists(), reason="it needs Silero VAD, from ./dev published")
def test_the_manuals_silero_vad_agrees_with_onnx_runtime(tmp_path):
    manual = Path("docs/sequences.md")
    if not manual.exists():
        pytest.skip("it needs the manual")
    (config,) = (text for text in manual.read_text().split("```") if "silero_vad.onnx" in text)
    (tmp_path / "vad.yaml").write_text(config.removeprefix("yaml"))
    moments = np.arange(512 * 30 + 64) / 16000
    vowel = sum(np.sin(2 * np.pi * 130 * n * moments * (1 + moments / 9)) / n for n in range(1, 20))
    sound = (0.2 * vowel * np.sin(9 * moments).clip(0)).astype(np.float32)
    reference = onnxruntime.InferenceSession(SILERO, providers=["CPUExecutionProvider"])
    state, got, expected, alone = np.zeros((2, 1, 128), np.float32), [], [], []
    with tarn.Pipeline(tmp_path / "vad.yaml", DEVICE, model_folder=SILERO.parent) as pipeline:
        microphone = pipeline.sequence()
        for start in range(0, 512 * 30, 512):
            audio = sound[None, start : start + 576]
            odds, state = reference.run(
                None, {"input": audio, "state": state, "sr": np.array(16000)}
            )
            expected.append(odds.item())
            got.append(microphone.run(audio=audio)["speech"])
            alone.append(pipeline.run(audio=audio)["speech"])
    assert got == pytest.approx(expected, abs=1e-4)
    assert alone != pytest.approx(expected, abs=1e-2)
