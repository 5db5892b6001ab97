load("//bazel:rules.bzl", "folder_library", "if_cuda")

folder_library(
    name = "device",
    srcs = glob([
        "*.c",
        "host/*.c",
    ]) + if_cuda(glob(["cuda/*.c"])),
    deps = ["//base"],
)
