load("//bazel:rules.bzl", "c_library")

exports_files(["exports.map"])

c_library(
    name = "pipeline",
    srcs = glob(["**/*.c"]),
    hdrs = glob(["**/*.h"]),
    copts = ["-fopenmp-simd"],
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//engine",
        "@exif",
        "@jansson",
        "@jpeg",
        "@spng",
        "@stb",
        "@yaml",
    ],
    alwayslink = True,
)
