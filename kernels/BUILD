load("//bazel:rules.bzl", "c_library", "cuda_module", "if_cuda", "layers_after")

CUDA_MODULES = {
    "cuda_module_" + source.split("/")[-1].removesuffix(".cu"): source
    for source in if_cuda(glob(["cuda/**/*.cu"]))
}

[
    cuda_module(
        name = name,
        src = source,
        hdrs = glob([
            "cuda/**/*.cuh",
            "shared/*.h",
        ]) + ["cuda/arguments.h"],
    )
    for name, source in CUDA_MODULES.items()
]

c_library(
    name = "kernels",
    srcs = glob([
        "*.c",
        "host/*.c",
    ]) + if_cuda(glob(["cuda/**/*.c"])) + [name + ".c" for name in CUDA_MODULES],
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
