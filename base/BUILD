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

# The command reads .npy files and UTF-8, and sees nothing else of the library's insides.
c_library(
    name = "readers",
    hdrs = [
        "dtype.h",
        "npy.h",
        "text.h",
    ],
    visibility = ["//cli:__pkg__"],
    deps = [":base"],
)
