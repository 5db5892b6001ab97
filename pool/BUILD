load("//bazel:rules.bzl", "folder_library")

folder_library(
    name = "pool",
    deps = ["//device"],
)
