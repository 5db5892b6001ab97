"""Steps of one's own."""

from ._library import StrPath, c_text, check, library


def load_plugin(path: StrPath) -> None:
    """Makes the steps of a plug-in known to the configs that are loaded from now on."""
    check(library.pipeline_load_plugin, c_text(path))
