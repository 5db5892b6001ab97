load("//bazel:rules.bzl", "c_library", "layers_after")

c_library(
    name = "base",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    linkopts = [
        "-ldl",
        "-lm",
        "-pthread",
    ],
    visibility = layers_after("base"),
    deps = [
        "//include:public_header",
        "@cuda//:headers",
    ],
)
