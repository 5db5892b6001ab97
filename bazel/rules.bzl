"""How Tarn's C, CUDA and tests are compiled."""

load("@cuda//:toolkit.bzl", "CODE_OPTIONS", "COMPRESSION", "HAS_CUDA", "NVCC")
load(":order.bzl", "folders_after")

_WARNINGS = ["-Wall", "-Wextra", "-Wshadow", "-Wvla", "-Werror", "-Wno-missing-field-initializers"]
_C_OPTIONS = _WARNINGS + [
    "-std=c11",
    "-D_GNU_SOURCE",
    "-Wmissing-prototypes",
    "-Wstrict-prototypes",
    "-fno-semantic-interposition",  # Otherwise only static functions are ever inlined.
]

# The instructions that only Hopper has are not carried forward, so the modules in
# kernels/cuda/hopper/ have no PTX.
_HOPPER_ONLY = ["-gencode=arch=compute_90a,code=sm_90a"]

def if_cuda(items):
    return items if HAS_CUDA else []

def _c_options():
    """Another workspace's compiler may have new warnings, which must not stop its build."""
    return [option for option in _C_OPTIONS if option != "-Werror" or not native.repo_name()]

def c_library(name, copts = [], **attributes):
    native.cc_library(name = name, copts = _c_options() + copts, **attributes)

def folder_library(name, srcs = None, **attributes):
    """The one target of a folder of the library, which only later folders may depend on.

    Args:
      name: The folder's own name.
      srcs: By default, every C file in the folder and below it.
      **attributes: As for cc_library.
    """
    c_library(
        name = name,
        srcs = srcs or native.glob(["**/*.c"]),
        hdrs = native.glob(["**/*.h"]),
        visibility = folders_after(native.package_name()),
        **attributes
    )

def c_binary(name, **attributes):
    native.cc_binary(name = name, copts = _c_options(), **attributes)

def test_library(name, **attributes):
    native.cc_library(name = name, copts = _WARNINGS + ["-O1"], testonly = True, **attributes)

def cuda_module(name, src, hdrs):
    """Compiles `src` and embeds it as the byte array `name`, in the C file `name`.c."""
    native.genrule(
        name = name + "_fatbin",
        srcs = [src] + hdrs,
        outs = [name + ".fatbin"],
        cmd = " ".join([
            NVCC,
            "--fatbin -O3 -std=c++17 -Werror=all-warnings",
            COMPRESSION,
            "-I$$(dirname $(location {})){}".format(src, "/.." * (src.count("/") + 1)),
        ] + (_HOPPER_ONLY if src.startswith("cuda/hopper/") else CODE_OPTIONS) + [
            # ptxas notes each wait that it adds for Hopper's products, and has no switch for that.
            "$(location {}) -o $@ 2>&1 | sed /C7519/d".format(src),
        ]),
    )
    native.genrule(
        name = name,
        outs = [name + ".c"],
        cmd = "$$(dirname {0})/bin2c --const --type longlong --name {1} $(location {1}_fatbin) > $@".format(NVCC, name),
        # As a tool it is compiled once, and not again for each sanitizer, which cannot change it.
        tools = [name + "_fatbin"],
    )
