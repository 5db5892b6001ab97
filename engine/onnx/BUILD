load("//bazel:rules.bzl", "folder_library")

genrule(
    name = "schema",
    srcs = ["onnx.proto"],
    outs = [
        "onnx.pb-c.c",
        "onnx.pb-c.h",
    ],
    cmd = "protoc-c --proto_path=$$(dirname $<) --c_out=$(RULEDIR) $<",
)

folder_library(
    name = "onnx",
    srcs = glob(["*.c"]) + [":schema"],
    deps = [
        "//engine/graph",
        "@nettle",
        "@protobuf_c",
    ],
)
