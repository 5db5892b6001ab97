load("//bazel:rules.bzl", "folder_library")

folder_library(
    name = "api",
    deps = ["//pipeline/steps"],
    alwayslink = True,  # It has public functions, which nothing in the library calls.
)
