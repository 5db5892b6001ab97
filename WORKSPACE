workspace(name = "tarn")

# Bazel's own tools load these rule sets, but need little of them. Local stand-ins keep the build
# off the network.
local_repository(
    name = "bazel_skylib",
    path = "bazel/shims/bazel_skylib",
)

local_repository(
    name = "rules_cc",
    path = "bazel/shims/rules_cc",
)

local_repository(
    name = "rules_python",
    path = "bazel/shims/rules_python",
)

load("//bazel:dependencies.bzl", "tarn_dependencies")

tarn_dependencies()
