"""Finds the CUDA toolkit. Without one, `HAS_CUDA` is false and Tarn builds for the CPU alone."""

_BUILD = """cc_library(
    name = "headers",
    hdrs = glob(["include/**/*.h", "include/**/*.hpp", "cudnn/*.h"], allow_empty = True),
    defines = {defines},
    includes = ["include", "cudnn"],
    visibility = ["//visibility:public"],
)
"""

def _toolkit_root(ctx):
    if ctx.os.environ.get("TARN_CUDA") == "off":
        return None
    nvcc = ctx.which("nvcc")
    candidates = [ctx.os.environ.get("CUDA_HOME"), nvcc and nvcc.realpath.dirname.dirname, "/usr/local/cuda"]
    for root in candidates:
        if root and ctx.path("{}/bin/nvcc".format(root)).exists:
            return str(root)
    return None

def _link_cudnn_headers(ctx, root):
    triple = ctx.os.arch.replace("amd64", "x86_64") + "-linux-gnu"
    for folder in [root + "/include", "/usr/local/include", "/usr/include", "/usr/include/" + triple]:
        if ctx.path(folder + "/cudnn.h").exists:
            for header in ctx.path(folder).readdir():
                if header.basename.startswith("cudnn"):
                    ctx.symlink(header, "cudnn/" + header.basename)
            return
    fail("The CUDA toolkit in {} has no cudnn.h. Install cuDNN 9, or set TARN_CUDA=off.".format(root))

def _cuda_toolkit(ctx):
    root = _toolkit_root(ctx)
    if root:
        ctx.symlink(root + "/include", "include")
        _link_cudnn_headers(ctx, root)
    else:
        # buildifier: disable=print
        print("No CUDA toolkit is in use: building Tarn for the CPU only.")
    ctx.file("BUILD", _BUILD.format(defines = ["TARN_HAS_CUDA"] if root else []))
    ctx.file("toolkit.bzl", "HAS_CUDA = {}\nNVCC = \"{}/bin/nvcc\"\n".format(root != None, root))

cuda_toolkit = repository_rule(
    implementation = _cuda_toolkit,
    environ = ["CUDA_HOME", "TARN_CUDA"],
    local = True,
)
