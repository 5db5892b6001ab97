load("//bazel:rules.bzl", "folder_library")

folder_library(
    name = "graph",
    deps = [
        "//kernels",
        "@nettle",
    ],
)
