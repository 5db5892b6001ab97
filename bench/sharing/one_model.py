"""The rows for one model that gets one image a request."""

from bench.sharing.checks import check_scores
from bench.sharing.generator import Figures, Generator
from bench.sharing.resnets import MODEL
from bench.sharing.setting import Setting
from bench.speed.report import Target

ALONE_MS = round(0.31 * 1.05, 4)  # No more than 5% slower than Tarn 0.2.0.
RATE = Target("ResNet-50, 64 callers", "/s", 22000, at_least=True)
P99 = Target("ResNet-50, 64 callers, p99", " ms", 6)
ALONE = Target("ResNet-50, one caller, p50", " ms", ALONE_MS)
SESSION = Target("The same as a session with its input on the device", " ms", ALONE_MS)


def open_resnet50(
    setting: Setting, generator: Generator, batching: bool = True, fixed_batch: bool = False
) -> int:
    family = setting.family(50)
    config = family.config(family.model(fixed_batch=fixed_batch), batching)
    return int(generator.open([config], setting.tiles, models=[MODEL])["fleet"])


def crowd(setting: Setting) -> None:
    """64 threads each call pipeline_run in a loop. A request is 224 x 224 RGB pixels in ordinary
    host memory, and goes through `to_tensor`, ResNet-50 in fp16 with `batching`, and `classify`."""
    with Generator(setting.device) as generator:
        fleet = open_resnet50(setting, generator)
        figures = measure_crowd(setting, generator, "ResNet-50, 64 callers", fleet, "callers")
    setting.report.judge(RATE, figures["per_second"], figures)
    setting.report.judge(P99, figures["p99_ms"], figures)


def variants(setting: Setting) -> None:
    """The crowd's requests in three other ways, which have no targets: 64 are kept in flight
    through pipeline_submit; the model is exported with a fixed batch of 1; `batching` is off."""
    with Generator(setting.device) as generator:
        fleet = open_resnet50(setting, generator)
        measure_crowd(setting, generator, "ResNet-50, 64 submitted", fleet, "in_flight")
        fleet = open_resnet50(setting, generator, fixed_batch=True)
        measure_crowd(setting, generator, "ResNet-50 of batch 1, 64 callers", fleet, "callers")
        fleet = open_resnet50(setting, generator, batching=False)
        measure_crowd(setting, generator, "ResNet-50, 64 callers, no batching", fleet, "callers")


def measure_crowd(
    setting: Setting, generator: Generator, title: str, fleet: int, loop: str
) -> Figures:
    (alone,) = generator.measure(0, 0.05, [{"fleet": fleet, "callers": 1}])["streams"]
    (figures,) = setting.measure(generator, {title: {"fleet": fleet, loop: setting.scaled(64, 4)}})
    check_scores(setting.report, title, figures, alone)
    return figures


def alone(setting: Setting) -> None:
    """One thread sends the crowd's request in a loop, with `batching` and without. Then it runs the
    model as a session with `batching`, whose input is an fp32 tensor on the device, and whose
    output comes to the host."""
    family, report = setting.family(50), setting.report
    with Generator(setting.device) as generator:
        fleet = open_resnet50(setting, generator)
        figures = setting.measure_one(generator, "ResNet-50, one caller", fleet=fleet, callers=1)
        report.judge(ALONE, figures["p50_ms"], figures)
        fleet = open_resnet50(setting, generator, batching=False)
        setting.measure_one(generator, "ResNet-50, one caller, no batching", fleet=fleet, callers=1)
        fleet = generator.open(
            [family.model()], setting.tiles, form="tensor", maker=family.tensor_maker()
        )["fleet"]
        title = "ResNet-50, one caller, session on the device"
        figures = setting.measure_one(generator, title, fleet=fleet, callers=1)
        report.judge(SESSION, figures["p50_ms"], figures)
