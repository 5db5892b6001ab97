"""Where and how long the rows run, and the files that they share. The CPU only rehearses, with tiny
models, a small page and a few callers."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from bench.sharing import images
from bench.sharing.generator import Figures, Generator
from bench.sharing.report import SharingReport
from bench.sharing.resnets import Design, Family

TINY = Design(18, width=8, side=32, classes=10)


@dataclass
class Setting:
    device: str
    folder: Path
    seconds: float
    warm_up: float
    page_callers: int
    settle: float
    report: SharingReport = field(default_factory=SharingReport)
    families: dict[Design, Family] = field(default_factory=dict)

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"

    def scaled(self, count: int, rehearsed: int) -> int:
        return count if self.on_gpu else rehearsed

    def design(self, depth: int, stored: str = "float32") -> Design:
        return replace(Design(depth) if self.on_gpu else TINY, depth=depth, stored=stored)

    def family(self, depth: int, stored: str = "float32") -> Family:
        design = self.design(depth, stored)
        if design not in self.families:
            self.families[design] = Family(design, self.folder / f"resnet{depth}-{stored}")
        return self.families[design]

    @cached_property
    def tiles(self) -> list[Path]:
        return images.tiles(self.folder, self.design(50).side, 8)

    @cached_property
    def pages(self) -> images.Pages:
        return images.stored_pages() if self.on_gpu else images.small_page(self.folder)

    def enlarged(self, count: int, size: tuple[int, int], grain: int = 0) -> images.Pages:
        size = size if self.on_gpu else (size[0] // 8, size[0] // 8)
        return images.enlarged(self.folder, self.pages, count, size, grain)

    def measure(self, generator: Generator, streams: dict[str, Figures]) -> list[Figures]:
        """Runs the streams at once, and prints each under its title. Their figures also have the
        pool's, as `before` and `after`."""
        answer = generator.measure(self.warm_up, self.seconds, streams.values())
        for title, figures in zip(streams, answer["streams"], strict=True):
            figures.update(before=answer["before"], after=answer["after"])
            self.report.measurement(title, figures)
        return list(answer["streams"])

    def measure_one(self, generator: Generator, title: str, **stream: object) -> Figures:
        return self.measure(generator, {title: stream})[0]
