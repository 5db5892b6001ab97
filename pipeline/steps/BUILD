load("//bazel:rules.bzl", "folder_library")

folder_library(
    name = "steps",
    copts = ["-fopenmp-simd"],
    deps = [
        "//pipeline/config",
        "//pipeline/run",
    ],
)
