load("//bazel:rules.bzl", "folder_library")

folder_library(
    name = "builder",
    deps = ["//engine/graph"],
)
