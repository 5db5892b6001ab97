"""Where the benchmarks and Python tests find what `./dev build` made.

They run from the top of the repository, or of the bundle.
"""

import json
import os
from pathlib import Path

HOME = Path(os.environ.get("TARN_HOME", "out"))
LIBRARY = Path(os.environ.get("TARN_LIBRARY", HOME / "lib/libtarn.so.0"))
COMMAND = HOME / "bin/tarn"
SERVER = Path(os.environ.get("TARN_SERVER", HOME / "bin/tarn-server"))
CLIENTS = HOME / "bin/clients"
LOAD_GENERATOR = HOME / "bin/load"
MODELS = Path(os.environ["TARN_MODELS"])
CONFIG = Path("configs/ocr.yaml")
DOCUMENT_CONFIG = Path("configs/document.yaml")
V4_CONFIG = Path("configs/ocr-v4.yaml")  # The speed targets and the soak's budgets are set for it.
OCR_DATA = Path("tests/data/ocr")


def has_models(*families: str) -> bool:
    """Whether the model folder has all the files of these families, such as "ppocr-v6"."""
    manifest = json.loads(Path("configs/models.json").read_text())
    paths = [Path(file["path"]) for family in manifest for file in family["files"]]
    return all((MODELS / path).exists() for path in paths if path.parts[0] in families)
