load("//bazel:rules.bzl", "folder_library")

folder_library(
    name = "operators",
    deps = [
        "//engine/builder",
        "//engine/onnx",
    ],
)
