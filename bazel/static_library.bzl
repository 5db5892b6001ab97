"""A static library whose only global symbols are those that the shared library exports."""

_TOOLCHAIN = "@bazel_tools//tools/cpp:toolchain_type"

# An archive has no version script, so its members become one object, in which the rest is made local.
_SEAL = """set -e
"{ld}" --relocatable --force-group-allocation --whole-archive "$@" -o "{object}"
"{nm}" --dynamic --defined-only "{shared}" | awk '$2 == "T" {{sub(/@.*/, "", $3); print $3}}' >"{object}.keep"
"{objcopy}" --keep-global-symbols="{object}.keep" "{object}"
"{ar}" crsD "{archive}" "{object}"
rm "{object}" "{object}.keep"
"""

def _static_library(ctx):
    toolchain = ctx.toolchains[_TOOLCHAIN]
    toolchain = getattr(toolchain, "cc", toolchain)
    inputs = ctx.attr.library[CcInfo].linking_context.linker_inputs.to_list()
    archives = [each.pic_static_library or each.static_library for input in inputs for each in input.libraries]
    ctx.actions.run_shell(
        inputs = depset(archives + [ctx.file.shared], transitive = [toolchain.all_files]),
        outputs = [ctx.outputs.archive],
        arguments = [archive.path for archive in archives],
        command = _SEAL.format(
            ar = toolchain.ar_executable,
            ld = toolchain.ld_executable,
            nm = toolchain.nm_executable,
            objcopy = toolchain.objcopy_executable,
            archive = ctx.outputs.archive.path,
            object = ctx.outputs.archive.dirname + "/tarn.o",
            shared = ctx.file.shared.path,
        ),
        mnemonic = "SealArchive",
        use_default_shell_env = True,
    )
    flags = {flag: None for input in inputs for flag in input.user_link_flags if flag.startswith(("-l", "-pthread"))}
    ctx.actions.write(ctx.outputs.flags, " ".join(flags.keys()) + "\n")

static_library = rule(
    implementation = _static_library,
    attrs = {
        "archive": attr.output(mandatory = True),
        "flags": attr.output(mandatory = True, doc = "What a program that links the archive must also link."),
        "library": attr.label(mandatory = True, providers = [CcInfo]),
        "shared": attr.label(mandatory = True, allow_single_file = True),
    },
    toolchains = [_TOOLCHAIN],
)
