load("//bazel:static_library.bzl", "static_library")

cc_binary(
    name = "libtarn.so.0",
    additional_linker_inputs = ["//pipeline:exports.map"],
    linkopts = [
        "-Wl,-soname,libtarn.so.0",
        "-Wl,--version-script=$(location //pipeline:exports.map)",
        "-Wl,--no-undefined",
        # The CPU's worker threads run this code until the process ends.
        "-Wl,-z,nodelete",
        # A bundle keeps the libraries that Tarn needs beside it.
        "-Wl,-rpath,$$ORIGIN",
    ],
    linkshared = True,
    deps = ["//pipeline"],
)

static_library(
    name = "static",
    archive = "libtarn.a",
    flags = "libtarn.flags",
    library = "//pipeline",
    shared = ":libtarn.so.0",
)

# What a program depends on: the public header and the shared library.
cc_library(
    name = "tarn",
    srcs = [":libtarn.so.0"],
    linkopts = ["-Wl,-rpath,$$ORIGIN/../lib"],
    visibility = ["//visibility:public"],
    deps = ["//include:public_header"],
)

filegroup(
    name = "configs",
    srcs = glob(["configs/*.yaml"]),
    visibility = ["//tests:__subpackages__"],
)

exports_files(
    ["docs/operators.md"],
    visibility = ["//tests:__subpackages__"],
)
