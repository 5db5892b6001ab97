load("//bazel:rules.bzl", "c_binary")

c_binary(
    name = "ocr",
    srcs = ["ocr.c"],
    deps = ["//:tarn"],
)
