"""The order of the library's folders. A folder may use only those before it."""

FOLDERS = [
    "base",
    "device",
    "pool",
    "kernels",
    "engine/graph",
    "engine/onnx",
    "engine/builder",
    "engine/operators",
    "engine/passes",
    "engine/plan",
    "engine/runtime",
    "engine/model",
    "pipeline/image",
    "pipeline/reading",
    "pipeline/definition",
    "pipeline/run",
    "pipeline/config",
    "pipeline/steps",
    "pipeline/api",
    "pipeline/reports",
]

def folders_after(folder):
    """The visibility of a folder's target: later folders, the whole library and the tests."""
    later = FOLDERS[FOLDERS.index(folder) + 1:]
    return ["//{}:__pkg__".format(name) for name in later + ["pipeline"]] + ["//tests:__subpackages__"]
