"""Where the benchmarks and Python tests find what `./dev build` made.

They run from the top of the repository, or of the bundle.
"""

import os
from pathlib import Path

HOME = Path(os.environ.get("TARN_HOME", "out"))
LIBRARY = Path(os.environ.get("TARN_LIBRARY", HOME / "lib/libtarn.so.0"))
COMMAND = HOME / "bin/tarn"
MODELS = Path(os.environ["TARN_MODELS"])
CONFIG = Path("configs/ocr.yaml")
OCR_DATA = Path("tests/data/ocr")
