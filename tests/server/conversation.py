"""Requests to the model `add`, and the statuses that Triton 2.51 gives them. test_protocol.py holds
Tarn to those, and test_peers.py checks them, and whole replies, against Triton itself."""

import json

import grpc
from google.protobuf.json_format import MessageToDict
from tritonclient.grpc import service_pb2 as pb
from tritonclient.grpc import service_pb2_grpc

from bench.serving.process import ask
from bench.serving.wire import JSON_LENGTH


def tensor(name, /, **changes):
    return {"name": name, "datatype": "FP32", "shape": [1, 4], "data": [1, 2, 3, 4.5]} | changes


def infer(body=None, model="add", **fields):
    return (
        "POST",
        f"/v2/models/{model}/infer",
        {"inputs": [tensor("A"), tensor("B")]} | fields if body is None else body,
    )


def with_a(**changes):
    return infer(inputs=[tensor("A", **changes), tensor("B")])


def binary(size, extra=b"", **fields):
    inputs = [
        {
            "name": name,
            "datatype": "FP32",
            "shape": [1, 4],
            "parameters": {"binary_data_size": size},
        }
        for name in "AB"
    ]
    header = json.dumps({"inputs": inputs} | fields).encode()
    return *infer(header + bytes(range(2 * size)) + extra), {JSON_LENGTH: str(len(header))}


# Where Triton gives 500 to a client's mistake, Tarn gives 400.
HTTP = {
    "live": (200, "GET", "/v2/health/live"),
    "metadata": (200, "GET", "/v2/models/add"),
    "a version's metadata": (200, "GET", "/v2/models/add/versions/1"),
    "no such version": (404, "GET", "/v2/models/add/versions/2"),
    "no version at all": (404, "GET", "/v2/models/add/versions/x"),
    "no such model": (404, "GET", "/v2/models/absent"),
    "an unavailable model": (404, "GET", "/v2/models/foreign"),
    "ready": (200, "GET", "/v2/models/add/ready"),
    "not ready": (400, "GET", "/v2/models/foreign/ready"),
    "not there to be ready": (400, "GET", "/v2/models/absent/ready"),
    "no config": (404, "GET", "/v2/models/absent/config"),
    "no statistics": (400, "GET", "/v2/models/absent/stats"),
    "no such path": (404, "GET", "/absent"),
    "the wrong method": (405, "GET", "/v2/models/add/infer"),
    "loading is off": (503, "POST", "/v2/repository/models/add/load"),
    "unloading is off": (503, "POST", "/v2/repository/models/add/unload"),
    "JSON": (200, *infer(id="é")),
    "nested data": (200, *with_a(data=[[1, 2, 3, 4]])),
    "one output": (200, *infer(outputs=[{"name": "DIFF"}])),
    "classes": (200, *infer(outputs=[{"name": "SUM", "parameters": {"classification": 2}}])),
    "parameters": (200, *infer(parameters={"priority": 9, "timeout": 10**8, "other": "x"})),
    "binary in": (
        200,
        *binary(16, outputs=[{"name": "DIFF", "parameters": {"binary_data": True}}]),
    ),
    "binary in and out": (200, *binary(16, parameters={"binary_data_output": True})),
    "too few bytes": (400, *binary(12)),
    "bytes left over": (400, *binary(16, b"xx")),
    "JSON longer than the body": (400, *infer(b"{}"), {JSON_LENGTH: "99"}),
    "inference by no model": (404, *infer(model="absent")),
    "inference by no version": (404, *infer(model="add/versions/3")),
    "a missing input": (400, *infer(inputs=[tensor("A")])),
    "an unknown input": (400, *with_a(name="C")),
    "an input twice": (400, *with_a(name="B")),
    "another type": (400, *with_a(datatype="INT32", data=[1, 2, 3, 4])),
    "no such type": (400, *with_a(datatype="FLOAT")),
    "another shape": (400, *with_a(shape=[1, 3], data=[1, 2, 3])),
    "too large a batch": (
        400,
        *infer(inputs=[tensor(n, shape=[9, 4], data=[0] * 36) for n in "AB"]),
    ),
    "unequal batches": (400, *with_a(shape=[2, 4], data=[0] * 8)),
    "an unknown output": (400, *infer(outputs=[{"name": "X"}])),
    "too few elements": (500, *with_a(data=[1, 2, 3])),
    "too many elements": (500, *with_a(data=[0] * 5)),
    "a negative size": (500, *with_a(shape=[-1, 4])),
    "text for numbers": (500, *with_a(data=["a"] * 4)),
    "broken JSON": (500, *infer(b"{")),
    "no inputs": (500, *infer({"id": "a"})),
    "text for a priority": (500, *infer(parameters={"priority": "a"})),
}


def request(model="add", names="AB", datatype="FP32", shape=(1, 4), size=16, **fields):
    inputs = [{"name": name, "datatype": datatype, "shape": shape} for name in names]
    raw = [bytes(range(size)) for _ in names]
    return "ModelInfer", pb.ModelInferRequest(
        model_name=model, inputs=inputs, raw_input_contents=raw, **fields
    )


GRPC = {
    "live": ("OK", "ServerLive", pb.ServerLiveRequest()),
    "ready": ("OK", "ModelReady", pb.ModelReadyRequest(name="add")),
    "not ready": ("OK", "ModelReady", pb.ModelReadyRequest(name="absent")),
    "metadata": ("OK", "ModelMetadata", pb.ModelMetadataRequest(name="add")),
    "no such model": ("NOT_FOUND", "ModelMetadata", pb.ModelMetadataRequest(name="absent")),
    "no such version": (
        "NOT_FOUND",
        "ModelMetadata",
        pb.ModelMetadataRequest(name="add", version="7"),
    ),
    "no version at all": (
        "INVALID_ARGUMENT",
        "ModelMetadata",
        pb.ModelMetadataRequest(name="add", version="x"),
    ),
    "no config": ("NOT_FOUND", "ModelConfig", pb.ModelConfigRequest(name="absent")),
    "no statistics": (
        "INVALID_ARGUMENT",
        "ModelStatistics",
        pb.ModelStatisticsRequest(name="absent"),
    ),
    "loading is off": (
        "UNAVAILABLE",
        "RepositoryModelLoad",
        pb.RepositoryModelLoadRequest(model_name="add"),
    ),
    "inference": ("OK", *request(id="é")),
    "one output": ("OK", *request(outputs=[{"name": "DIFF"}])),
    "classes": (
        "OK",
        *request(outputs=[{"name": "SUM", "parameters": {"classification": {"int64_param": 9}}}]),
    ),
    "inference by no model": ("NOT_FOUND", *request("absent")),
    "an unavailable model": ("NOT_FOUND", *request("foreign")),
    "a missing input": ("INVALID_ARGUMENT", *request(names="A")),
    "another type": ("INVALID_ARGUMENT", *request(datatype="INT32")),
    "another shape": ("INVALID_ARGUMENT", *request(shape=(4,))),
    "too few bytes": ("INVALID_ARGUMENT", *request(size=3)),
    "too large a batch": ("INVALID_ARGUMENT", *request(shape=(9, 4), size=144)),
    "an unknown output": ("INVALID_ARGUMENT", *request(outputs=[{"name": "X"}])),
}


def over_http(address, method, path, body=None, headers=None):
    """The status, and the reply's JSON and binary data."""
    reply = ask(address, method, path, body, headers)
    length = int(reply.headers.get(JSON_LENGTH, len(reply.body)))
    return reply.status, json.loads(reply.body[:length] or "{}"), reply.body[length:]


def over_grpc(address, method, message):
    """The status, and the reply as a dict or the error's message."""
    with grpc.insecure_channel(address) as channel:
        try:
            reply = getattr(service_pb2_grpc.GRPCInferenceServiceStub(channel), method)(message)
        except grpc.RpcError as error:
            return error.code().name, error.details()
    return "OK", MessageToDict(reply)
