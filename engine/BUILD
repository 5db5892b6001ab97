load("//bazel:rules.bzl", "c_library", "layers_after")

genrule(
    name = "onnx_schema",
    srcs = ["onnx/onnx.proto"],
    outs = [
        "onnx/onnx.pb-c.c",
        "onnx/onnx.pb-c.h",
    ],
    cmd = "protoc-c --proto_path=$$(dirname $<) --c_out=$(RULEDIR)/onnx $<",
)

c_library(
    name = "engine",
    srcs = glob(["**/*.c"]) + [":onnx_schema"],
    hdrs = glob(["**/*.h"]),
    visibility = layers_after("engine"),
    deps = [
        "//kernels",
        "//pool",
        "@nettle",
        "@protobuf_c",
    ],
)
