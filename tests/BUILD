load("//bazel:rules.bzl", "c_binary", "if_cuda", "test_library")

SUITES = {
    "base": ["//base"],
    "engine": ["//engine/model"],
    "kernels": ["//kernels"],
    "pipeline": ["//pipeline"],
    "pool": ["//pool"],
}

test_library(
    name = "support",
    srcs = glob(["support/*.c*"]),
    hdrs = glob(["support/*.h"]),
    deps = [
        "//pipeline",
        "@gtest",
    ],
)

test_library(
    name = "scenes",
    hdrs = glob(["pipeline/*.h"]),
    deps = [":support"],
)

[
    test_library(
        name = suite + "_cases",
        srcs = glob(
            [
                suite + "/*.cc",
                suite + "/*.h",
            ],
            allow_empty = True,
        ),
        deps = layers + [":support"],
        alwayslink = True,
    )
    for suite, layers in SUITES.items()
]

[
    cc_test(
        name = suite + "_test",
        timeout = "long",  # ThreadSanitizer is slow.
        data = glob([
            "data/ocr/awkward/*",
            "data/tiny/*",
        ]) + ["//:configs"],
        shard_count = 2,
        deps = [suite + "_cases"],
    )
    for suite in SUITES
]

# It replaces malloc, so it is a program of its own.
test_library(
    name = "heap_cases",
    srcs = glob(["heap/*"]),
    deps = [":scenes"],
    alwayslink = True,
)

cc_test(
    name = "heap_test",
    data = glob(["data/tiny/*"]),
    deps = [":heap_cases"],
)

# NVTX comes with the CUDA toolkit, but needs no GPU.
c_binary(
    name = "libnvtx_recorder.so",
    srcs = ["nvtx/recorder.c"],
    linkshared = True,
    deps = ["@cuda//:headers"],
)

test_library(
    name = "nvtx_cases",
    srcs = if_cuda(["nvtx/nvtx_test.cc"]),
    deps = [":scenes"],
    alwayslink = True,
)

cc_test(
    name = "nvtx_test",
    data = [":libnvtx_recorder.so"],
    deps = [":nvtx_cases"],
)

# Every suite in one program, for the bundle.
cc_binary(
    name = "tarn_tests",
    testonly = True,
    linkopts = ["-Wl,-rpath,$$ORIGIN/../lib"],
    deps = [suite + "_cases" for suite in SUITES],
)

c_binary(
    name = "operator_table",
    srcs = ["operator_table.c"],
    deps = ["//engine/operators"],
)

# buildifier: disable=native-sh-test
sh_test(
    name = "operator_table_test",
    size = "small",
    srcs = ["operator_table_test.sh"],
    data = [
        ":operator_table",
        "//:docs/operators.md",
    ],
)
