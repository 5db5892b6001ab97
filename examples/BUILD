load("@cuda//:toolkit.bzl", "NVCC")
load("//bazel:rules.bzl", "c_binary", "if_cuda")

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

# The kernel is kept as PTX, which any supported card compiles. CUDA's runtime is linked statically,
# so the program also starts where there is none.
[
    genrule(
        name = "custom_step_cuda",
        srcs = [
            source,
            "//include:tarn/pipeline.h",
        ],
        outs = [
            "custom_step_cuda.o",
            "libcudart_static.a",
        ],
        cmd = " ".join([
            NVCC,
            "-c -O2 -arch=compute_80 -Werror=all-warnings -Xcompiler=-fPIC",
            "-I$$(dirname $(location //include:tarn/pipeline.h))/..",
            "$(location {}) -o $(location custom_step_cuda.o) &&".format(source),
            "cp $$(ls $$(dirname {})/../lib*/libcudart_static.a | head -1) $(location libcudart_static.a)".format(NVCC),
        ]),
    )
    for source in if_cuda(["custom_step.cu"])
]

c_binary(
    name = "custom_step",
    srcs = [
        "custom_step.c",
        "read_file.h",
    ] + if_cuda([":custom_step_cuda"]),
    linkopts = if_cuda([
        "-ldl",
        "-lrt",
        "-lstdc++",
        "-pthread",
    ]),
    local_defines = if_cuda(["WITH_CUDA"]),
    deps = ["//:tarn"],
)

# A plug-in needs only the headers.
c_binary(
    name = "palette.so",
    srcs = ["plugin.c"],
    linkshared = True,
    deps = ["//include:public_header"],
)
