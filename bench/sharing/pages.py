"""The rows that read pages with ocr-v4.yaml. Their batch sizes are its recognizer's."""

import os

from bench.paths import V4_CONFIG
from bench.sharing.checks import check_letters
from bench.sharing.generator import Figures, Generator
from bench.sharing.images import Pages
from bench.sharing.one_model import open_resnet50
from bench.sharing.setting import Setting
from bench.speed.report import Target

DECODERS_START_SECONDS = 2.5  # nvJPEG starts in the background, and the host decodes till then.
BESIDE = {
    priority: (
        Target(f"ResNet-50 beside pages, {priority} priority, p99", " ms", limit),
        Target(f"The pages' rate beside {priority} priority, of theirs alone", "%", 80, True),
    )
    for priority, limit in (("normal", 5), ("high", 2))
}
PHOTO = Target("OCR of a 12-megapixel JPEG, one caller, p50", " ms", 20)
TWO_CORES = Target("Pages from JPEG on 2 cores", "/s", 900, at_least=True)
ALL_CORES = Target("Pages from JPEG on all cores", "/s", 1400, at_least=True)


def open_ocr(generator: Generator, pages: Pages, form: str) -> int:
    return int(generator.open([V4_CONFIG], pages, form=form, models=["recognizer"])["fleet"])


def beside(setting: Setting) -> None:
    """32 threads send pages of 1600 x 2200 pixels to OCR in a loop, at first alone. Then the
    ResNet-50 request also arrives through pipeline_submit, as a Poisson process of 200 a second, at
    normal priority and then at high. Its latency is counted from its scheduled arrival."""
    pages, report = setting.enlarged(4, (1600, 2200)), setting.report
    with Generator(setting.device) as generator:
        heavy = {"fleet": open_ocr(generator, pages, "pixels"), "callers": setting.scaled(32, 1)}
        light = {"fleet": open_resnet50(setting, generator), "per_second": 200}
        alone = setting.measure_one(generator, "Large pages, 32 callers", **heavy)
        check_letters(report, "large pages", alone, pages)
        for priority, (latency, share) in BESIDE.items():
            streams: dict[str, Figures] = {
                f"ResNet-50 at 200 a second, {priority} priority": light | {"priority": priority},
                "  and the large pages beside it": heavy,
            }
            small, large = setting.measure(generator, streams)
            check_letters(report, f"large pages beside {priority} priority", large, pages)
            report.judge(latency, small["p99_ms"], small)
            kept = 100 * large["per_second"] / alone["per_second"] if alone["per_second"] else None
            report.judge(share, kept, large, alone)


def read_files(
    setting: Setting, title: str, pages: Pages, callers: int, cores: int | None = None
) -> Figures:
    with Generator(setting.device, cores) as generator:
        fleet = open_ocr(generator, pages, "encoded")
        if setting.on_gpu:
            generator.measure(0, DECODERS_START_SECONDS, [{"fleet": fleet, "callers": callers}])
        figures = setting.measure_one(generator, title, fleet=fleet, callers=callers)
    check_letters(setting.report, title, figures, pages)
    return figures


def photo(setting: Setting) -> None:
    """One thread sends the bytes of a baseline JPEG of 3000 x 4000 pixels in a loop. It shows a
    test page, with grain added so that the file is as large as a camera's."""
    pages = setting.enlarged(1, (3000, 4000), grain=12)
    figures = read_files(setting, "A 12-megapixel JPEG, one caller", pages, 1)
    setting.report.judge(PHOTO, figures["p50_ms"], figures)
    setting.report.notes.append(f"The large JPEG takes {min(pages).stat().st_size / 1e6:.1f} MB.")


def pages(setting: Setting) -> None:
    """16 threads send the JPEG bytes of the 24 test pages in turn. The whole process, callers
    included, is confined to two cores, and then another has them all."""
    callers = setting.scaled(setting.page_callers, 1)
    for target, cores in ((TWO_CORES, 2), (ALL_CORES, len(os.sched_getaffinity(0)))):
        title = f"Pages from JPEG, {callers} callers, {cores} cores"
        figures = read_files(setting, title, setting.pages, callers, cores)
        setting.report.judge(target, figures["per_second"], figures)
