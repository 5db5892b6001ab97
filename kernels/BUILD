load("//bazel:rules.bzl", "cuda_module", "folder_library", "if_cuda")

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

folder_library(
    name = "kernels",
    srcs = glob([
        "*.c",
        "host/*.c",
    ]) + if_cuda(glob(["cuda/**/*.c"])) + [name + ".c" for name in CUDA_MODULES],
    # These let loops vectorise; none of them changes how NaN and infinity behave.
    copts = [
        "-O3",
        "-ffp-contract=fast",
        "-fno-math-errno",
        "-fno-trapping-math",
        "-fopenmp-simd",
    ],
    deps = [
        "//device",
        "@openblas",
    ],
)
