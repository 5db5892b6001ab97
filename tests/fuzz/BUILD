# libFuzzer targets, which need --config=fuzz. tools/fuzz.sh runs them.
load("//bazel:rules.bzl", "c_binary")

[
    c_binary(
        name = name,
        srcs = glob([name + "*.c"]) + [
            "target.c",
            "target.h",
        ],
        linkopts = ["-fsanitize=fuzzer"],
        tags = ["manual"],
        deps = ["//pipeline"],
    )
    for name in [
        "config",
        "image",
        "model",
        "small",
    ]
]

[
    c_binary(
        name = name,
        srcs = [
            "server/" + name + ".c",
            "server/harness.c",
            "server/harness.h",
            "target.c",
            "target.h",
        ],
        linkopts = ["-fsanitize=fuzzer"],
        tags = ["manual"],
        deps = [
            "//pipeline",
            "//server:grpc",
            "//server:http",
        ],
    )
    for name in [
        "grpc",
        "http",
        "pbtxt",
    ]
]
