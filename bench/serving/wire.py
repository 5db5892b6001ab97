"""Requests for inference as bytes, for clients that do not go through tritonclient."""

import json
import struct
from typing import Any

import numpy as np

from bench.arrays import Array

DATATYPES = {"float32": "FP32", "int64": "INT64", "uint8": "UINT8"}
JSON_LENGTH = "Inference-Header-Content-Length"
Inputs = dict[str, Array | bytes]  # Bytes are a file.


def described(value: Array | bytes) -> tuple[str, list[int], bytes]:
    """The datatype, the shape and the binary data."""
    if isinstance(value, bytes):
        return "BYTES", [1], struct.pack("<I", len(value)) + value
    return DATATYPES[value.dtype.name], list(value.shape), np.ascontiguousarray(value).tobytes()


def http_body(inputs: Inputs, **parameters: Any) -> tuple[bytes, dict[str, str]]:
    """The body with binary tensors, and its headers."""
    ports = {name: described(value) for name, value in inputs.items()}
    listed = [
        {
            "name": name,
            "datatype": kind,
            "shape": shape,
            "parameters": {"binary_data_size": len(data)},
        }
        for name, (kind, shape, data) in ports.items()
    ]
    header = json.dumps({"inputs": listed, "parameters": parameters}).encode()
    return header + b"".join(data for _, _, data in ports.values()), {JSON_LENGTH: str(len(header))}


def http_request(path: str, body: bytes, headers: dict[str, str]) -> bytes:
    headers = {"Host": "127.0.0.1", "Content-Length": str(len(body))} | headers
    lines = [f"POST {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode() + body


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, data: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(data)) + data


def grpc_message(model: str, inputs: Inputs) -> bytes:
    """A ModelInferRequest."""
    message = field(1, model.encode())
    for name, value in inputs.items():
        kind, shape, data = described(value)
        sizes = b"".join(map(varint, shape))
        message += field(5, field(1, name.encode()) + field(2, kind.encode()) + field(3, sizes))
        message += field(7, data)
    return message


def prefixed(message: bytes) -> bytes:
    return struct.pack(">BI", 0, len(message)) + message


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0)


def grpc_call(stream: int, method: str, data: bytes, ends: bool = True) -> bytes:
    """The HTTP/2 frames of a call whose data is under 16 KiB."""
    path = f"/inference.GRPCInferenceService/{method}"
    headers = {":method": "POST", ":scheme": "http", ":authority": "127.0.0.1", ":path": path}
    block = b"".join(
        bytes([0, len(name)]) + name.encode() + bytes([len(value)]) + value.encode()
        for name, value in headers.items()
    )
    return frame(1, 4, stream, block) + frame(0, ends, stream, data)
