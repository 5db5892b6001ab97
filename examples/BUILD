load("//bazel:rules.bzl", "c_binary")

[
    c_binary(
        name = name,
        srcs = [
            name + ".c",
            "read_file.h",
        ],
        linkopts = ["-pthread"],
        deps = ["//:tarn"],
    )
    for name in [
        "hot_swap",
        "ocr",
    ]
]
