"""Renews abi.txt, the list of what programs that were built against Tarn rely on.

Each line is a fact: a function with its version and type, a struct's member with its offset and
type, a struct's size, an enumerator, or a typedef. Facts may be added; only sizes may change.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pycparser import CParser, c_ast, c_generator

LIST = Path("include/abi.txt")
HEADER = Path("include/tarn/pipeline.h")
PLUGIN_HEADER = Path("include/tarn/plugin.h")

# The parser needs only to know that these are types.
_STANDARD_TYPES = ["bool", "size_t", "int32_t", "int64_t", "uint8_t", "uint32_t", "uint64_t"]

# These hand out a struct with the size that it had in their own release, however it has grown.
_GIVE_FIRST_SIZE = ["pipeline_image_decode"]


def type_of(declaration: Any) -> str:
    """Without the names of it and its parameters, which programs do not rely on."""

    def forget_names(node: Any) -> None:
        if isinstance(node, c_ast.TypeDecl):
            node.declname = None
        for child in node:
            forget_names(child)

    forget_names(declaration.type)
    return str(c_generator.CGenerator().visit(declaration.type))


def with_plugin_types(header: Path) -> str:
    """Plug-ins rely on the table of functions that they are handed, as programs do on symbols."""
    plugin = re.sub(r"#include .*", "", PLUGIN_HEADER.read_text())
    return f"{header.read_text()}\n#define PIPELINE_PLUGIN_TYPES_ONLY\n{plugin}"


def declarations(header: str) -> list[Any]:
    source = re.sub(r"#include .*", "", header)
    text = subprocess.check_output(["gcc", "-E", "-P", "-"], input=source, text=True)
    parsed = CParser().parse(f"typedef int {', '.join(_STANDARD_TYPES)};{text}")
    return list(parsed.ext[len(_STANDARD_TYPES) :])


def facts_of_type(typedef: Any) -> Iterator[tuple[str, str]]:
    """Each is a line, and an expression in C for the %ld in it."""
    name, kind = typedef.name, getattr(typedef.type, "type", None)
    if isinstance(kind, c_ast.Enum):
        for enumerator in kind.values.enumerators:
            yield f"enum {name} {enumerator.name} %ld", enumerator.name
    elif isinstance(kind, c_ast.Struct) and kind.decls:
        yield f"size {name} %ld", f"sizeof({name})"
        for member in kind.decls:
            place = f"offsetof({name}, {member.name})"
            yield f"member {name} %ld {member.name}: {type_of(member)}", place
    else:
        yield f"typedef {name}: {type_of(typedef)}", "0"


def evaluate(facts: list[tuple[str, str]], header: str) -> list[str]:
    calls = "".join(f'printf("{line}\\n", (long)({value}));' for line, value in facts)
    source = f"#include <stdio.h>\n{header}\nint main(void) {{{calls}}}"
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "facts")
        subprocess.run(["gcc", "-xc", "-", "-o", program], input=source, text=True, check=True)
        return subprocess.check_output(program, text=True).splitlines()


def describe(header: Path, library: Path) -> list[str]:
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", library], text=True)
    versions = dict(re.findall(r" [^A] (\w+)@*(\S*)", symbols))
    facts: list[tuple[str, str]] = []
    source = with_plugin_types(header)
    for node in declarations(source):
        if isinstance(node, c_ast.Typedef):
            facts += facts_of_type(node)
        else:
            version = versions.pop(node.name, "unexported")
            facts.append((f"function {version} {node.name}: {type_of(node)}", "0"))
    facts += [(f"function undeclared {name}", "0") for name in versions]
    return evaluate(facts, source)


def unsized_gifts(facts: list[str]) -> list[str]:
    """Functions that hand out a growing struct without being told the caller's size of it.

    That matters where the library also reads the struct: a program would copy it into its own,
    smaller one, and pass that back with the library's `size` in it.
    """
    growing = re.findall(r"^member (\w+) 0 size:", "\n".join(facts), re.M)
    taken = [re.sub(r"^function [^(]*", "", line) for line in facts]
    taken = [line for line in taken if not line.startswith("member pipeline_plugin_functions_t")]
    return [
        f"a function that hands out a {name} must take the caller's size after it: {line}"
        for name in growing
        if any(f"const {name} *" in line for line in taken)
        for line in facts
        if re.search(rf"^function .*\b{name} \*(\(|\*(?!, size_t))", line)
        and line.split()[2].rstrip(":") not in _GIVE_FIRST_SIZE
    ]


def breaches(old: list[str], new: list[str], version: str) -> list[str]:
    """What would break a program that was built against `old`. `version` is the header's."""
    old_words = [line.split() for line in old]
    sizes = {words[1]: int(words[2]) for words in old_words if words[0] == "size"}
    growing = {words[1] for words in old_words if words[2:4] == ["0", "size:"]}
    node = "TARN_" + version.rpartition(".")[0]
    found = [f"gone or changed: {line}" for line in old if line not in new and line[:5] != "size "]
    for line in (line for line in new if line not in old):
        kind, subject, number, *_ = line.split()
        if kind == "function" and subject != node:
            found.append(f"a new function must be declared, and exported in {node}: {line}")
        elif kind == "member" and int(number) < sizes.get(subject, 0):
            found.append(f"a new member must come after the old size, padding included: {line}")
        elif kind == "size" and subject in sizes and subject not in growing:
            found.append(f"only a struct that starts with its size may grow: {line}")
    return found + unsized_gifts(new)


def main() -> None:
    version = re.findall(r'PIPELINE_VERSION "(.*)"', HEADER.read_text())[0]
    facts = describe(HEADER, Path("out/lib/libtarn.so"))
    if found := breaches(LIST.read_text().splitlines(), facts, version):
        sys.exit("\n".join(found))
    LIST.write_text("".join(f"{line}\n" for line in facts))


if __name__ == "__main__":
    main()
