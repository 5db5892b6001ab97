"""Pipelines with state, through Triton's sequence parameters."""

import json
import queue

import numpy as np
import pytest
from conftest import Client
from tritonclient.utils import InferenceServerException

import tarn
from bench.serving.process import Server
from bench.serving.toys import write_toys

FOLLOW = """
version: 1
inputs: {boxes: boxes}
sequences: {max: 3, idle_seconds: 500}
steps:
  tracks: {op: track, from: boxes}
outputs:
  objects: {fields: {id: tracks.id, age: tracks.age}}
"""


def frame(time):
    """Two objects walk, and the first leaves after three frames."""
    boxes = np.float32([[0, 0, 40, 80], [100, 0, 140, 80]]) + time % 5
    return {"boxes": boxes[int(time >= 3) :]}


@pytest.fixture
def server(tmp_path):
    folder = write_toys(tmp_path / "repository")
    (folder / "follow").mkdir()
    (folder / "follow/pipeline.yaml").write_text(FOLLOW)
    with Server(folder) as running:
        yield running


def follow(client, time, **sequence):
    return json.loads(client.infer("follow", frame(time), **sequence)["objects"][0])


def alone(server, frames):
    with tarn.Pipeline(server.repository / "follow/pipeline.yaml", "cpu") as pipeline:
        camera = pipeline.sequence()
        return [camera.run(frame(time))["objects"] for time in range(frames)]


def test_each_sequence_gets_the_librarys_answers_through_a_reread(server, client):
    answers = {7: [], "door": []}
    for time in range(6):
        for name, given in answers.items():
            ends = {"sequence_start": time == 0, "sequence_end": time == 5}
            given.append(follow(client, time, sequence_id=name, **ends))
        if time == 2:
            server.reread()
    assert repr(answers[7]) == repr(answers["door"]) == repr(alone(server, 6))
    assert answers[7][-1] == [{"id": 2, "age": 5}]


def test_a_request_needs_an_open_sequence(client):
    follow(client, 0, sequence_id=1, sequence_start=True, sequence_end=True)
    for sequence, words in [({}, "needs a 'sequence_id'"), ({"sequence_id": 1}, "'1'")]:
        with pytest.raises(InferenceServerException, match=words) as refusal:
            follow(client, 1, **sequence)
        assert refusal.value.status() == client.status(400, "INVALID_ARGUMENT")


def test_sequences_past_the_limit_are_refused_until_one_ends(client):
    for name in (1, 2, 3):
        follow(client, 0, sequence_id=name, sequence_start=True)
    with pytest.raises(InferenceServerException) as refusal:
        follow(client, 0, sequence_id=4, sequence_start=True)
    assert refusal.value.status() == client.status(503, "UNAVAILABLE")
    follow(client, 1, sequence_id=2, sequence_end=True)
    assert follow(client, 0, sequence_id=4, sequence_start=True)


def test_the_configuration_says_that_it_has_state(client):
    config = client.raw.get_model_config("follow", **client.as_json)
    batching = config.get("config", config)["sequence_batching"]
    assert int(batching["max_sequence_idle_microseconds"]) == 500_000_000


def test_a_model_with_no_state_ignores_a_sequence(client):
    x = np.float32([1, 2])
    assert np.array_equal(client.infer("scale", {"x": x}, sequence_id=5)["y"], 2 * x)


def test_frames_that_a_stream_sends_at_once_keep_their_order(server):
    client, replies = Client(server, "grpc"), queue.Queue()
    client.raw.start_stream(lambda result, error: replies.put(error or result))
    for time in range(100):
        inputs = list(client.inputs(frame(time)))
        client.raw.async_stream_infer("follow", inputs, sequence_id=9, sequence_start=time == 0)
    client.raw.stop_stream()
    answers = [json.loads(replies.get_nowait().as_numpy("objects")[0]) for _ in range(100)]
    assert answers == alone(server, 100)
