"""docs/architecture.md against the build files and the folders."""

import itertools
import re
from collections import Counter
from pathlib import Path

PAGE = Path("docs/architecture.md").read_text()
FOLDERS = re.findall(r'^    "([a-z/]+)",$', Path("bazel/order.bzl").read_text(), re.MULTILINE)
MOST_SOURCES = 25


def test_the_diagram_has_the_builds_dependencies():
    chains = re.search(r"flowchart TD\n(.*?)```", PAGE, re.DOTALL)[1].splitlines()
    drawn = {pair for chain in chains for pair in itertools.pairwise(chain.strip().split(" --> "))}
    built = {
        (folder, used)
        for folder in FOLDERS
        for used in re.findall(r'"//([a-z/]+)"', Path(folder, "BUILD").read_text())
        if used in FOLDERS
    }
    assert drawn == built


def test_the_table_has_each_folder_in_order():
    library = PAGE.split("\n## The server")[0]
    assert re.findall(r"^\| `([a-z/]+)` \|", library, re.MULTILINE) == FOLDERS


def test_no_folder_is_crowded():
    sources = [
        path for top in FOLDERS for path in Path(top).rglob("*") if path.suffix in {".c", ".cu"}
    ]
    counts = Counter(path.parent for path in sources)
    assert not {folder: count for folder, count in counts.items() if count > MOST_SOURCES}
