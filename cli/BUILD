load("//bazel:rules.bzl", "c_binary")

c_binary(
    name = "tarn",
    srcs = glob([
        "**/*.c",
        "**/*.h",
    ]),
    linkopts = [
        "-lm",
        "-pthread",
    ],
    deps = [
        "//:tarn",
        "//base:readers",
        "@ffmpeg",
        "@jansson",
        "@nettle",
        "@spng",
    ],
)
