load("//bazel:rules.bzl", "folder_library")

folder_library(
    name = "reading",
    deps = ["//pipeline/image"],
)
