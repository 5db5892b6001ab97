load("//bazel:rules.bzl", "c_binary", "test_library")

SUITES = {
    "base": ["//base"],
    "engine": ["//engine"],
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
        data = glob(["data/ocr/awkward/*", "data/tiny/*"]) + ["//:configs"],
        deps = [suite + "_cases"],
    )
    for suite in SUITES
]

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
    deps = ["//engine"],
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
