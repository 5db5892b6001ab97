load("//bazel:rules.bzl", "folder_library")

folder_library(
    name = "config",
    deps = ["//pipeline/definition"],
)
