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

# sm_80 code also runs on sm_86 and sm_89, but not on Jetson's sm_87. Later cards compile the PTX.
_WANTED = ["sm_75", "sm_80", "sm_87", "sm_90", "sm_100", "sm_120", "compute_90"]

def _code_options(ctx, root):
    """nvcc's options for the code that is asked for, or else for what the toolkit has of `_WANTED`."""
    nvcc = root + "/bin/nvcc"
    known = ctx.execute([nvcc, "--list-gpu-code"]).stdout.splitlines() + ["compute_90"]
    asked = ctx.os.environ.get("TARN_CUDA_CODE")
    by_source = {}
    for name in asked.split(",") if asked else [code for code in _WANTED if code in known]:
        source, _, code = name.rpartition(":")

        # Cards that get the same instructions share the first half of the compiling.
        number = int((source or code).partition("_")[2])
        by_source.setdefault(90 if number >= 90 else 80 if number >= 80 else 75, []).append(code)
    return ["-gencode=arch=compute_{},code=[{}]".format(source, ",".join(codes)) for source, codes in by_source.items()]

def _compression(ctx, root):
    has_modes = "compress-mode" in ctx.execute([root + "/bin/nvcc", "--help"]).stdout
    return "-Xfatbin=-compress-all" + (" --compress-mode=size" if has_modes else "")

def _cuda_toolkit(ctx):
    root = _toolkit_root(ctx)
    if root:
        ctx.symlink(root + "/include", "include")
        _link_cudnn_headers(ctx, root)
    else:
        # buildifier: disable=print
        print("No CUDA toolkit is in use: building Tarn for the CPU only.")
    ctx.file("BUILD", _BUILD.format(defines = ["TARN_HAS_CUDA"] if root else []))
    facts = {
        "CODE_OPTIONS": _code_options(ctx, root) if root else [],
        "COMPRESSION": _compression(ctx, root) if root else "",
        "HAS_CUDA": root != None,
        "NVCC": "{}/bin/nvcc".format(root),
    }
    ctx.file("toolkit.bzl", "".join(["{} = {}\n".format(name, repr(value)) for name, value in facts.items()]))

cuda_toolkit = repository_rule(
    implementation = _cuda_toolkit,
    environ = ["CUDA_HOME", "TARN_CUDA", "TARN_CUDA_CODE"],
    local = True,
)
