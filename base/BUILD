load("//bazel:rules.bzl", "c_library", "folder_library")

folder_library(
    name = "base",
    linkopts = [
        "-ldl",
        "-lm",
        "-pthread",
    ],
    deps = [
        "//include:public_header",
        "@cuda//:headers",
        "@jansson",
    ],
)

# The command reads .npy files and UTF-8, writes errors and JSON, and opens FFmpeg. It sees nothing
# else of the library's insides.
c_library(
    name = "readers",
    hdrs = [
        "dtype.h",
        "error.h",
        "json_text.h",
        "npy.h",
        "shared_library.h",
        "text.h",
    ],
    visibility = ["//cli:__pkg__"],
    deps = [":base"],
)
