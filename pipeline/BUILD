exports_files(["exports.map"])

# The whole library, which its last folder brings with it.
alias(
    name = "pipeline",
    actual = "//pipeline/reports",
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
    ],
)
