load("//bazel:rules.bzl", "folder_library")

folder_library(
    name = "image",
    deps = [
        "//engine/model",
        "@exif",
        "@jpeg",
        "@spng",
        "@stb",
    ],
)
