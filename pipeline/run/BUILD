load("//bazel:rules.bzl", "folder_library")

folder_library(
    name = "run",
    deps = [
        "//pipeline/definition",
        "@jansson",
    ],
)
