"""The manual's pages and their snippets."""

import re
import textwrap
from pathlib import Path

PAGES = [Path("README.md"), *sorted(Path("docs").glob("*.md"))]
TUTORIAL = Path("docs/tutorial.md")
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


def snippets(page, language):
    found = FENCE.findall(Path(page).read_text())
    return [textwrap.dedent(text) for name, text in found if name == language]
