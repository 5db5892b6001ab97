load("//bazel:rules.bzl", "folder_library")

folder_library(
    name = "definition",
    deps = [
        "//engine/model",
        "//pipeline/reading",
        "@yaml",
    ],
)
