load("//bazel:rules.bzl", "c_binary")

c_binary(
    name = "load",
    srcs = glob([
        "*.c",
        "*.h",
    ]),
    linkopts = [
        "-lm",
        "-pthread",
    ],
    deps = [
        "//:tarn",
        "@jansson",
    ],
)
