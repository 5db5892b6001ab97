"""Compares the boxes of yolox.yaml and detr.yaml with those of the models' own processing, on
scikit-image's photographs at several sizes. It fails if a side is more than a pixel off."""

import argparse
import sys
import tempfile
from pathlib import Path

import tarn
from bench.detectors.compare import PIXELS, SCORE, compare
from bench.detectors.references import Detr, Yolox
from bench.paths import MODELS

YOLOX = Path("yolox/yolox_nano.onnx")
DETR = Path("detr/detr-resnet-50.onnx")
CHECKS = ("yolox", "detr", "seeded-detr")


def check(name: str, options: argparse.Namespace) -> bool:
    def load(config: str, models: Path) -> tarn.Pipeline:
        path = f"configs/{config}.yaml"
        return tarn.Pipeline(path, options.device, model_folder=models, precision=options.precision)

    if name == "yolox":
        with load("yolox", options.models) as pipeline:
            return compare("YOLOX-Nano", pipeline, "candidates", 0.3, Yolox(options.models / YOLOX))
    if name == "detr":
        reference = Detr(options.models / DETR)
        with load("detr", options.models) as pipeline:
            return compare("DETR", pipeline, "objects", 0.7, reference)
    from bench.detectors import seeded_detr

    with tempfile.TemporaryDirectory() as folder:
        seeded_detr.export(folder / DETR)
        with load("detr", Path(folder)) as pipeline:
            title = "DETR with seeded weights, not trained ones"
            return compare(title, pipeline, "objects", 0, Detr(folder / DETR))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench.detectors", description=__doc__)
    add = parser.add_argument
    add(
        "checks",
        nargs="*",
        metavar="CHECK",
        help=f"of {', '.join(CHECKS)}; by default all that have their models",
    )
    add("--device", default="cpu")
    add("--models", type=Path, default=MODELS, metavar="DIR", help=f"has {YOLOX} and {DETR}")
    add("--precision", choices=["fp32", "tf32", "fp16"], help="in place of the configs' own")
    options = parser.parse_args()
    if unknown := set(options.checks) - set(CHECKS):
        parser.error(f"there is no check named {min(unknown)}")
    lacking = {
        name: options.models / path
        for name, path in [("yolox", YOLOX), ("detr", DETR)]
        if not (options.models / path).exists()
    }
    for name in lacking.keys() & options.checks:
        sys.exit(f"there is no {lacking[name]}; docs/configs.md says how to get it")
    print(
        f"On {options.device}. Sides must be within {PIXELS:g} pixel, and scores within {SCORE}.\n"
    )
    print("| model | photograph | boxes | pixels off | score off | |\n|---|---|---|---|---|---|")
    results = [check(name, options) for name in options.checks or CHECKS if name not in lacking]
    for name in [] if options.checks else lacking:
        print(f"\nNot run: {name} on trained weights, since there is no {lacking[name]}.")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
