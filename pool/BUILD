load("//bazel:rules.bzl", "c_library", "layers_after")

c_library(
    name = "pool",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = layers_after("pool"),
    deps = ["//device"],
)
