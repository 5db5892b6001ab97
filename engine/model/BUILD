load("//bazel:rules.bzl", "folder_library")

folder_library(
    name = "model",
    deps = [
        "//engine/onnx",
        "//engine/passes",
        "//engine/plan",
        "//engine/runtime",
    ],
)
