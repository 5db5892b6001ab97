load("//bazel:rules.bzl", "folder_library")

folder_library(
    name = "image",
    deps = [
        "//kernels",
        "@exif",
        "@jpeg",
        "@spng",
        "@stb",
    ],
)
