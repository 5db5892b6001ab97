"""Exposes a library that is installed on the machine as a Bazel target."""

_BUILD = """cc_library(
    name = "{name}",
    hdrs = glob(["include/**"], allow_empty = True),
    includes = ["include"],
    linkopts = {linkopts},
    visibility = ["//visibility:public"],
)
"""

def _search(ctx, prefix, folders, name):
    """Returns the first of `folders` under `prefix` that holds `name`, or None."""
    triple = ctx.os.arch.replace("amd64", "x86_64") + "-linux-gnu"
    for folder in folders:
        path = ctx.path("/".join([prefix, folder.format(triple = triple)]))
        if ctx.path("{}/{}".format(path, name)).exists:
            return path
    return None

def _system_library(ctx):
    private = ctx.os.environ.get("TARN_PREFIX", "")
    include_folders = ["include", "include/{triple}", "include/{triple}/openblas-pthread", "include/openblas", "include/ffmpeg"]
    for prefix in ["/usr/local", "/usr"] + ([private] if private else []):
        folders = [_search(ctx, prefix, include_folders, header) for header in ctx.attr.headers]
        if folders[0] == None:
            continue
        for header, folder in zip(ctx.attr.headers, folders):
            if folder:
                ctx.symlink("{}/{}".format(folder, header), "include/" + header)
        linkopts = ["-l" + library for library in ctx.attr.libraries]
        if prefix == private:
            folder = _search(ctx, prefix, ["lib/{triple}", "lib"], ".")
            linkopts += ["-L{}".format(folder), "-Wl,-rpath,{}".format(folder)]
        name = ctx.attr.name.split("~")[-1]  # Bzlmod puts a prefix on it.
        ctx.file("BUILD", _BUILD.format(name = name, linkopts = linkopts))
        return
    fail("{} was not found; ./dev build installs it".format(ctx.attr.headers[0]))

system_library = repository_rule(
    implementation = _system_library,
    attrs = {
        "headers": attr.string_list(doc = "Files or folders; the first one must exist."),
        "libraries": attr.string_list(doc = "Empty for a library that is opened at run time, or that is all in its headers."),
    },
    environ = ["TARN_PREFIX"],
    local = True,
)
