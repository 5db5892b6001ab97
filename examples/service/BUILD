load("//bazel:rules.bzl", "c_binary", "c_library")

c_library(
    name = "code",
    srcs = glob([
        "*.c",
        "*.h",
    ]),
    linkopts = ["-pthread"],
    visibility = ["//tests/shipping:__pkg__"],
    deps = [
        "//:tarn",
        "@jansson",
        "@microhttpd",
    ],
)

c_binary(
    name = "service",
    deps = [":code"],
)
