"""Where and how hard the benchmark runs. On the CPU it only rehearses, with a few requests."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.paths import COMMAND, OCR_DATA, V4_CONFIG
from bench.speed.children import Child

COMMAND_SECONDS = 20


def pages_for(device: str) -> list[Path]:
    pages = sorted((OCR_DATA / "pages").glob("*.jpg"))
    return pages[:2] if device == "cpu" else pages


@dataclass(frozen=True)
class Setting:
    device: str
    callers: int
    folder: Path
    config: Path = V4_CONFIG

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"

    @property
    def pages(self) -> list[Path]:
        return pages_for(self.device)

    def seconds(self, on_gpu: float) -> float:
        return on_gpu if self.on_gpu else on_gpu * 20

    def tarn(self, command: str, *arguments: object, **environment: str) -> Child:
        return Child(
            COMMAND, command, self.config, "--device", self.device, *arguments, **environment
        )

    def answers(self, command: str, *arguments: object) -> list[Any]:
        with self.tarn(command, *arguments) as child:
            lines = child.output(self.seconds(COMMAND_SECONDS)).split("\n")
        return [json.loads(line) for line in lines if line]

    def bench(self, images: Sequence[Path], rounds: int, *options: str) -> Any:
        count = f"--rounds={rounds if self.on_gpu else 1}"
        return self.answers("bench", "--json", count, *options, *images)[0]
