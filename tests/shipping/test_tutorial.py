"""The tutorial, followed in an empty folder, prints what its page shows.

A `console` block has commands after "$ ", each followed by its output, in which "..." stands for
what is left out. A block that follows "Save this as `NAME`:" is a file.
"""

import os
import re
import shlex
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from manual import FENCE, TUTORIAL

from bench.paths import MODELS

DECIMAL = r"(\d+\.\d+)"
END_OF_OUTPUT = "\x1e"


def read_actions():
    """Each thing that the reader does, as a shell command and the output that the page shows."""
    page = TUTORIAL.read_text()
    for block in FENCE.finditer(page):
        language, text = block.groups()
        if language == "console":
            yield from re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE)
        else:
            (name,) = re.findall(r"Save this as `(\S+)`:\s+\Z", page[: block.start()])
            yield f"printf %s {shlex.quote(text)} > {name}", ""


ACTIONS = list(read_actions())


def agrees(shown, printed, *, timed=False):
    """Words and whole numbers must be equal. Decimals, which vary with the processor, must be
    within 2%, unless they are times. The width of a gap follows the numbers, and is free."""
    pattern, expected = "", []
    for part in re.split(rf"(^\.\.\.\n|\.\.\.| +)|{DECIMAL}", shown, flags=re.MULTILINE):
        if not part:
            continue
        if part == "...\n":
            pattern += r"(?:.*\n)*?"
        elif part == "...":
            pattern += r".*?"
        elif not part.strip(" "):
            pattern += " +"
        elif re.fullmatch(DECIMAL, part):
            pattern += DECIMAL
            expected.append(float(part))
        else:
            pattern += re.escape(part)
    found = re.fullmatch(pattern, printed)
    if not found:
        return False
    return timed or list(map(float, found.groups())) == pytest.approx(expected, rel=0.02)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tutorial")


@pytest.fixture(scope="module")
def outputs(folder, tmp_path_factory):
    """What each action prints in one shell, for a user who has the checkout and has no GPU."""
    home = tmp_path_factory.mktemp("home")
    (home / "tarn").symlink_to(Path.cwd())
    (home / ".cache/tarn").mkdir(parents=True)
    (home / ".cache/tarn/models").symlink_to(MODELS.resolve())
    hidden = ("TARN_MODELS", "TARN_BUDGET", "XDG_CACHE_HOME")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    environment |= {"HOME": str(home), "CUDA_VISIBLE_DEVICES": ""}
    script = "".join(f"{command} 2>&1\nprintf {END_OF_OUTPUT}\n" for command, _ in ACTIONS)
    printed = subprocess.check_output(
        ["bash", "-c", script],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return printed.split(END_OF_OUTPUT)


@pytest.mark.parametrize("index", range(len(ACTIONS)))
def test_each_command_prints_what_the_page_shows(outputs, index):
    command, shown = ACTIONS[index]
    timed = command.startswith("tarn bench")
    assert agrees(shown, outputs[index], timed=timed), f"$ {command}\n{outputs[index]}"


@pytest.mark.usefixtures("outputs")
def test_the_picture_has_the_labels_of_the_graph_that_is_drawn(folder):
    def labels(path):
        return sorted(text.text for text in ElementTree.parse(path).iterfind(".//{*}text"))

    assert "page" in labels(folder / "read.svg")
    assert labels("docs/pictures/tutorial-graph.svg") == labels(folder / "read.svg")


@pytest.mark.parametrize(
    ("printed", "is_same"),
    [
        ("3 lines,   10.1 MiB of weights\nmore\n", True),
        ("4 lines, 10.0 MiB of weights\n", False),
        ("3 boxes, 10.0 MiB of weights\n", False),
        ("3 lines, 11.0 MiB of weights\n", False),
        ("a warning\n3 lines, 10.0 MiB of weights\n", False),
    ],
)
def test_output_that_has_changed_is_noticed(printed, is_same):
    assert agrees("3 lines, 10.0 MiB ...\n...\n", printed) == is_same
