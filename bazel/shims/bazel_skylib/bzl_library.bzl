"""Bazel's Java toolchains group their Starlark files with this rule; Tarn builds none of them."""

def bzl_library(name, srcs = [], **_attributes):
    native.filegroup(name = name, srcs = srcs)
