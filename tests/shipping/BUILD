load("//bazel:rules.bzl", "c_binary")

c_binary(
    name = "gated_service",
    testonly = True,
    srcs = ["gate_step.c"],
    deps = ["//examples/service:code"],
)
