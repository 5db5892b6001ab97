load("//bazel:rules.bzl", "folder_library")

folder_library(
    name = "plan",
    deps = ["//engine/operators"],
)
