load("//bazel:rules.bzl", "folder_library")

folder_library(
    name = "passes",
    deps = ["//engine/operators"],
)
