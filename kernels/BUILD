load("//bazel:rules.bzl", "c_library", "cuda_module", "if_cuda", "layers_after")

CUDA_MODULES = if_cuda(glob(["cuda/*.cu"]))

[
    cuda_module(
        name = "cuda_module_" + source[len("cuda/"):-len(".cu")],
        src = source,
        hdrs = glob([
            "cuda/*.cuh",
            "shared/*.h",
        ]) + ["cuda/arguments.h"],
    )
    for source in CUDA_MODULES
]

c_library(
    name = "kernels",
    srcs = glob([
        "*.c",
        "host/*.c",
    ]) + if_cuda(glob(["cuda/*.c"])) + [
        "cuda_module_" + source[len("cuda/"):-len(".cu")] + ".c"
        for source in CUDA_MODULES
    ],
    hdrs = glob(["**/*.h"]),
    # These let loops vectorise; none of them changes how NaN and infinity behave.
    copts = [
        "-O3",
        "-ffp-contract=fast",
        "-fno-math-errno",
        "-fno-trapping-math",
        "-fopenmp-simd",
    ],
    visibility = layers_after("kernels"),
    deps = [
        "//device",
        "@openblas",
    ],
)
