"""Each request gets the status that Triton gives it, and each refusal a message."""

import grpc
import pytest
from conversation import GRPC, HTTP, over_grpc, over_http, pb, with_a


@pytest.mark.parametrize("name", HTTP)
def test_http(server, name):
    expected, *request = HTTP[name]
    status, answer, _ = over_http(server.http, *request)
    assert status == (400 if expected == 500 else expected)
    assert ("error" in answer) == (status != 200)


@pytest.mark.parametrize("name", GRPC)
def test_grpc(server, name):
    expected, *request = GRPC[name]
    status, answer = over_grpc(server.grpc, *request)
    assert status == expected and (status == "OK" or answer)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"data": [1, 2, 3]}, "has 3 elements, but its shape [1,4] needs 4"),
        ({"shape": [2**31, 2**31, 4]}, "under 2^31 elements"),
        ({"shape": [1] * 9}, "at most 8"),
        ({"datatype": "INT8", "data": [1, 2, 3, 128]}, "cannot hold 128"),
    ],
)
def test_data_that_disagrees_with_its_description_is_named(server, changes, words):
    assert words in over_http(server.http, *with_a(**changes))[1]["error"]


def test_the_protocols_describe_a_model_alike(server):
    config = server.get("/v2/models/add/config").json()
    assert config["max_batch_size"] == 8 and config["input"][0]["dims"] == [4]
    by_grpc = over_grpc(server.grpc, "ModelConfig", pb.ModelConfigRequest(name="add"))[1]["config"]
    assert by_grpc["maxBatchSize"] == 8 and by_grpc["dynamicBatching"]["priorityLevels"] == "3"
    assert by_grpc["output"][0] == {
        "name": "SUM",
        "dataType": "TYPE_FP32",
        "dims": ["4"],
        "labelFilename": "labels.txt",
    }
    for ready in False, True:
        index = over_grpc(server.grpc, "RepositoryIndex", pb.RepositoryIndexRequest(ready=ready))[
            1
        ]["models"]
        assert index == server.post("/v2/repository/index", {"ready": ready}).json()
        assert ("foreign" in [entry["name"] for entry in index]) != ready


def test_grpcs_own_health_check_and_unknown_methods(server):
    with grpc.insecure_channel(server.grpc) as channel:
        assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"
    assert over_grpc(server.grpc, "LogSettings", pb.LogSettingsRequest())[0] == "UNIMPLEMENTED"
