load("//bazel:rules.bzl", "c_binary")

c_binary(
    name = "clients",
    srcs = ["clients.c"],
    linkopts = ["-pthread"],
    deps = [
        "//:tarn",
        "@nghttp2",
    ],
)
