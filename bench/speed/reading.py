"""How well and how fast each shipped config reads the stored pages."""

from dataclasses import replace

from bench.ocr import line_f1, read_images, stored_truth, texts_of, word_error_rate
from bench.paths import CONFIG, DOCUMENT_CONFIG, V4_CONFIG, has_models
from bench.speed.setting import Setting
from bench.synthetic import MIB

MODELS_OF = {
    CONFIG: ["ppocr-v6"],
    DOCUMENT_CONFIG: ["ppocr-v6", "document"],
    V4_CONFIG: ["ppocr-v4"],
}
LINE_SETS = ["pages", "long", "awkward"]
HEADINGS = [*(f"F1 {name}" for name in LINE_SETS), "WER documents"]
HEADINGS += ["p50 ms", "p99 ms", "peak MiB", "pages/s"]


def readings(setting: Setting, name: str) -> list[tuple[list[str], list[str]]]:
    """Pairs of the lines read and the true ones. A rehearsal takes one image."""
    truth = stored_truth(name)
    images = list(truth)[: None if setting.on_gpu else 1]
    rows = read_images(images, setting.device, config=setting.config)
    return [(texts_of(row), truth[image] or []) for row, image in zip(rows, images, strict=True)]


def figures_of(setting: Setting) -> list[str]:
    by_lines = setting.config != DOCUMENT_CONFIG
    scores = [f"{line_f1(readings(setting, name)):.4f}" if by_lines else "" for name in LINE_SETS]
    alone = setting.bench(setting.pages, 25)
    crowd = setting.bench(setting.pages, 60, "--encoded", f"--jobs={setting.callers}")
    return [
        *scores,
        f"{word_error_rate(readings(setting, 'documents')):.4f}",
        f"{alone['p50_ms']:.2f}",
        f"{alone['p99_ms']:.2f}",
        f"{alone['peak_held_bytes'] / MIB:.0f}",
        f"{crowd['per_second']:.0f}",
    ]


def print_reading(setting: Setting) -> None:
    print(f"\n{'config':14}" + "".join(f"{heading:>14}" for heading in HEADINGS))
    for config, families in MODELS_OF.items():
        if has_models(*families):
            cells = "".join(f"{cell:>14}" for cell in figures_of(replace(setting, config=config)))
        else:
            cells = f"not measured: it needs the models {' and '.join(families)}"
        print(f"{config.name:14}{cells}")
