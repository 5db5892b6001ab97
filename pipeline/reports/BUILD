load("//bazel:rules.bzl", "folder_library")

folder_library(
    name = "reports",
    deps = [
        "//pipeline/api",
        "@ffmpeg",
    ],
    alwayslink = True,  # It has public functions, which nothing in the library calls.
)
