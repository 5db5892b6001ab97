load("//bazel:rules.bzl", "folder_library")

folder_library(
    name = "runtime",
    deps = [
        "//kernels",
        "//pool",
    ],
)
