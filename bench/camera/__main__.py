"""Measures configs/camera.yaml on many cameras at once, against Tarn's target.

Each camera sends a sequence of NV12 frames that lie on the device. YOLOX-Nano has its trained
weights, and ResNet-18 seeded ones. It fails on an error, or if the frames did not give the work
that the target speaks of. A missed target is only printed as missed.
"""

import argparse
import importlib.util
import sys
import tempfile
from pathlib import Path

from bench.camera import frames
from bench.paths import MODELS
from bench.sharing.generator import Figures, Generator
from bench.sharing.resnets import Design, Family
from bench.speed.children import Failure

CONFIG = Path("configs/camera.yaml")
DETECTOR = Path("yolox/yolox_nano.onnx")
TARGET_RATE, TARGET_P99_MS = 6000, 33
SETUP_SECONDS = 60
MAKER = """
version: 1
inputs: {bytes: {type: uint8, shape: [count]}}
steps: {}
outputs: {bytes: bytes}
"""
ROW = "{:28}{:>10}{:>9}{:>9}{:>9}{:>9}{:>14}{:>8}{:>8}"
HEADINGS = "a second", "p50 ms", "p99", "worst", "objects", "frames a new", "batch", "graphs"


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench camera", description=__doc__)
    add = parser.add_argument
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu is a small rehearsal")
    add("--detector", type=Path, default=MODELS / DETECTOR, help="YOLOX-Nano's ONNX file")
    add("--photos", type=Path, help=f"has {', '.join(frames.CUTS)} (default: scikit-image's)")
    add("--config", type=Path, default=CONFIG, help="a changed copy of camera.yaml")
    add("--cameras", type=int, help="default: 64, or 2 on the CPU")
    add("--threads", type=int, default=0, help="the pipeline's (default: its own choice)")
    add("--seconds", type=float, default=5, help="the length of each measurement (default: 5)")
    add("--warm-up", type=float, default=3, help="uncounted seconds before each (default: 3)")
    arguments = parser.parse_args()
    if not arguments.detector.is_file():
        parser.error(f"there is no {arguments.detector}; name YOLOX-Nano with --detector")
    if not arguments.photos:
        package = importlib.util.find_spec("skimage")
        if not package or not package.origin:
            parser.error("install scikit-image, or name a folder of its photographs with --photos")
        arguments.photos = Path(package.origin).parent / "data"
    return arguments


def lay_out_models(folder: Path, detector: Path, on_gpu: bool) -> None:
    family = Family(Design(18, width=64 if on_gpu else 8), folder / "imagenet")
    family.model().rename(folder / "imagenet/resnet18.onnx")
    (folder / DETECTOR).parent.mkdir()
    (folder / DETECTOR).symlink_to(detector.resolve())


def measure(arguments: argparse.Namespace, loads: list[Figures], folder: Path) -> list[Figures]:
    on_gpu = arguments.device == "cuda"
    width, height = (1920, 1080) if on_gpu else (640, 360)
    lay_out_models(folder, arguments.detector, on_gpu)
    (folder / "maker.yaml").write_text(MAKER)
    (folder / "camera.yaml").write_bytes(arguments.config.read_bytes())
    with (folder / "frames.nv12").open("wb") as file:
        file.writelines(frame.data for frame in frames.frames(arguments.photos, width, height))
    order = {
        "config": folder / "camera.yaml",
        "model_folder": folder,
        "models": ["detector", "classifier"],
        "threads": arguments.threads,
        "frames": folder / "frames.nv12",
        "width": width,
        "height": height,
        "maker": folder / "maker.yaml",
        "cameras": arguments.cameras or (64 if on_gpu else 2),
        "warm_up": arguments.warm_up,
        "seconds": arguments.seconds,
        "loads": loads,
    }
    print(
        f"{order['cameras']} cameras of {width}x{height} NV12 on {arguments.device}\n", flush=True
    )
    with Generator(arguments.device) as generator:
        seconds = SETUP_SECONDS + len(loads) * (arguments.warm_up + arguments.seconds)
        return list(generator.order(seconds, cameras=order)["loads"])


def show(number: float | None, digits: int = 1) -> str:
    return "-" if number is None else f"{number:,.{digits}f}"


def print_figures(results: dict[str, Figures]) -> None:
    print(ROW.format("load", *HEADINGS))
    for title, figures in results.items():
        new = figures["new_tracks"]
        cells = [figures[key] for key in ("per_second", "p50_ms", "p99_ms", "worst_ms", "objects")]
        cells += [1 / new if new else None, figures["batches"]["detector"]]
        print(ROW.format(title, *map(show, cells), figures["graphs_built"]))
    print("\nMilliseconds in each step for the mean frame, with its waits for the device:")
    for title, figures in results.items():
        steps = ", ".join(f"{name} {show(ms, 3)}" for name, ms in figures["step_ms"].items())
        print(f"{title}: {steps}; {show(figures['rows']['classifier'], 3)} crops a frame")


def fault_of(figures: Figures) -> str | None:
    if figures["failures"]:
        return f"{figures['failures']} frames failed: {figures['first_failure']}"
    if (figures["objects"] or 0) < 0.9 * frames.OBJECTS or figures["unclassified"]:
        return "too few objects were tracked and classified"
    return None


def meets_target(figures: Figures) -> bool:
    """A rate counts only if the frames gave at least nine tenths of the intended tracks."""
    has_new_tracks = figures["new_tracks"] >= 0.9 / frames.FRAMES_A_CHANGE
    fast = figures["per_second"] >= TARGET_RATE and figures["p99_ms"] < TARGET_P99_MS
    return bool(has_new_tracks and fast)


def main() -> int:
    arguments = read_arguments()
    paced = TARGET_RATE * 1.01 if arguments.device == "cuda" else 5
    loads: dict[str, Figures] = {
        "2 frames in flight for each": {"in_flight": 2},
        "1 frame in flight for each": {"in_flight": 1},
        f"{paced:,.0f} a second, evenly": {"per_second": paced},
    }
    with tempfile.TemporaryDirectory() as folder:
        try:
            measured = measure(arguments, list(loads.values()), Path(folder))
        except Failure as failure:
            sys.exit(f"bench: {failure}")
    results = dict(zip(loads, measured, strict=True))
    print_figures(results)
    faults = {title: fault for title, figures in results.items() if (fault := fault_of(figures))}
    for title, fault in faults.items():
        print(f"bench: {title}: {fault}", file=sys.stderr)
    if arguments.device == "cuda":
        met = [title for title in results if title not in faults and meets_target(results[title])]
        verdict = f"met with {'; '.join(met)}" if met else "missed"
        print(f"\n{TARGET_RATE:,} frames a second with p99 under {TARGET_P99_MS} ms: {verdict}")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
