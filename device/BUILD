load("//bazel:rules.bzl", "c_library", "if_cuda", "layers_after")

c_library(
    name = "device",
    srcs = glob([
        "*.c",
        "host/*.c",
    ]) + if_cuda(glob(["cuda/*.c"])),
    hdrs = glob(["**/*.h"]),
    visibility = layers_after("device"),
    deps = ["//base"],
)
