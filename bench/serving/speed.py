"""What the server costs over loopback, and many models served from one budget."""

import json
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import tarn
from bench.arrays import Array
from bench.paths import CLIENTS, OCR_DATA, V4_CONFIG
from bench.serving import wire
from bench.serving.process import Server
from bench.sharing.resnets import Design, Family

PROTOCOLS = ("http", "grpc")
DECODERS_START_SECONDS = 3  # nvJPEG starts in the background, and the host decodes till then.
# A shared machine's speed drifts by more than the server adds, within seconds. So the ways take
# short turns, and each is compared with the library's turn beside it.
TURNS = 30
TURN_WARM_SECONDS = 0.05
PHASES = ("compute_input", "queue", "compute_infer", "compute_output")

Figures = dict[str, float]


@dataclass
class Bench:
    folder: Path
    device: str
    seconds: float
    misses: int = 0

    @property
    def is_small(self) -> bool:
        """The CPU only tries the steps, at a size that it can manage."""
        return self.device == "cpu"

    def judge(self, what: str, figure: str, is_met: bool) -> None:
        self.misses += not is_met
        print(f"{what:<52}{figure:>24}  {'met' if is_met else 'MISSED'}", flush=True)

    def write_request(self, protocol: str, name: str, model: str, inputs: wire.Inputs) -> Path:
        path = self.folder / f"{name}.{protocol}"
        if protocol == "grpc":
            path.write_bytes(wire.prefixed(wire.grpc_message(model, inputs)))
        else:
            body = wire.http_body(inputs, binary_data_output=True)
            path.write_bytes(wire.http_request(f"/v2/models/{model}/infer", *body))
        return path

    @contextmanager
    def callers(
        self, way: str, server: Server | None, files: list[Path], count: int, seconds: float
    ) -> Iterator[Callable[[float], Figures]]:
        """Gives a function that has them warm up for some seconds, and then measures them."""
        listing = self.folder / f"{way}.list"
        listing.write_text("".join(f"{file}\n" for file in files))
        place = getattr(server, way).split(":") if server else [V4_CONFIG, self.device]
        command = list(map(str, [CLIENTS, way, *place, count, seconds, listing]))

        def measure(warm: float) -> Figures:
            print(warm, file=clients.stdin, flush=True)
            figures: Figures = json.loads(next(iter(clients.stdout or ())))
            if not figures["per_second"]:
                raise SystemExit("No request was answered in the time; give more --seconds.")
            return figures

        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as clients:
            yield measure

    def measure(
        self, way: str, server: Server | None, files: list[Path], count: int, warm: float
    ) -> Figures:
        with self.callers(way, server, files, count, self.seconds) as measure:
            figures = measure(warm)
        print(f"  {way:<8}{count:>3} callers: {figures}", flush=True)
        return figures


def take_turn(measure: Callable[[float], Figures], server: Server | None) -> Figures:
    """Adds the mean milliseconds of each of the server's phases, from its statistics."""
    if not server:
        return measure(TURN_WARM_SECONDS)

    def totals() -> Array:
        (report,) = server.get("/v2/models/ocr/stats").json()["model_stats"]
        phases = [report["inference_stats"][phase] for phase in PHASES]
        return np.array([[phase["ns"] / 1e6, phase["count"]] for phase in phases])

    before = totals()
    figures = measure(TURN_WARM_SECONDS)
    milliseconds, counts = (totals() - before).T
    return figures | dict(zip(PHASES, milliseconds / counts, strict=True))


def lone_turns(
    bench: Bench, server: Server, requests: dict[str, list[Path]]
) -> dict[str, list[Figures]]:
    """One caller's figures for each way, turn by turn."""
    count = 3 if bench.is_small else TURNS
    servers = {way: server if way in PROTOCOLS else None for way in requests}
    with ExitStack() as stack:
        measures = {
            way: stack.enter_context(
                bench.callers(way, servers[way], files, 1, 3 * bench.seconds / count)
            )
            for way, files in requests.items()
        }
        measures["library"](DECODERS_START_SECONDS)
        order = PROTOCOLS[0], "library", PROTOCOLS[1]
        turns = [
            {way: take_turn(measures[way], servers[way]) for way in order} for _ in range(count)
        ]
    return {way: [turn[way] for turn in turns] for way in order}


def quartiles(values: Array) -> str:
    return ", ".join(f"{value:.3f}" for value in np.quantile(values, [0.25, 0.5, 0.75]))


def breakdown(turns: list[Figures]) -> str:
    """Where a request's mean time goes. What no phase counts is moving bytes and waking threads."""
    whole = np.mean([turn["mean_ms"] for turn in turns])
    if PHASES[0] not in turns[0]:
        return f"{whole:.3f} ms"
    parts = {phase: np.mean([turn[phase] for turn in turns]) for phase in PHASES}
    parts["the rest"] = whole - sum(parts.values())
    return f"{whole:.3f} ms: " + ", ".join(f"{name} {part:.3f}" for name, part in parts.items())


def pages(bench: Bench) -> None:
    """ocr-v4.yaml reads the test pages from JPEG: by pipeline_run, and through the server as one
    BYTES element. 64 callers give the rate, and one caller the median."""
    files = sorted((OCR_DATA / "pages").glob("*.jpg"))
    many = 2 if bench.is_small else 64
    (bench.folder / "ocr/ocr").mkdir(parents=True)
    shutil.copy(V4_CONFIG, bench.folder / "ocr/ocr/pipeline.yaml")
    requests = {
        way: [bench.write_request(way, f.stem, "ocr", {"page": f.read_bytes()}) for f in files]
        for way in PROTOCOLS
    }
    rates = {"library": bench.measure("library", None, files, many, DECODERS_START_SECONDS)}
    with Server(bench.folder / "ocr", device=bench.device) as server:
        for way in PROTOCOLS:
            rates[way] = bench.measure(way, server, requests[way], many, DECODERS_START_SECONDS)
        turns = lone_turns(bench, server, {"library": files, **requests})
    is_sound = not any(each["failures"] for way in rates for each in [rates[way], *turns[way]])
    medians = {way: np.array([turn["p50_ms"] for turn in turns[way]]) for way in turns}
    for way, each in medians.items():
        print(f"  {way:<8}  1 caller: the turns' medians have the quartiles {quartiles(each)} ms")
        print(f"{'':<21}and the mean is {breakdown(turns[way])}")
    for way in PROTOCOLS:
        share = rates[way]["per_second"] / rates["library"]["per_second"]
        added = float(np.median(medians[way] - medians["library"]))
        bench.judge(
            f"{way}: pages a second, of the library's (85%)",
            f"{share:.1%}",
            is_sound and share >= 0.85,
        )
        bench.judge(
            f"{way}: added at one caller's median (0.3 ms)",
            f"{added:.3f} ms",
            is_sound and added <= 0.3,
        )


def count_wrong(server: Server, family: Family, image: Array, count: int, device: str) -> int:
    """The models differ only in their last bias, so one run of the library gives every answer."""
    with tarn.Session(family.model(0), device, "fp16") as session:
        (first,) = session.run({"image": image}).values()
    body, headers = wire.http_body({"image": image})
    wrong = 0
    for seed in range(count):
        bias, first_bias = (
            np.random.default_rng(n).normal(0, 0.05, family.design.classes) for n in (seed, 0)
        )
        logits = server.post(f"/v2/models/m{seed}/infer", body, headers).json()["outputs"][0][
            "data"
        ]
        wrong += np.abs(logits - (first[0] - first_bias + bias)).max() > 0.02
    return wrong


def models(bench: Bench) -> None:
    """200 different ResNet-18s share 1 GiB in fp16. Each is asked once and its answer checked.
    Then 16 callers send float32 tensors, and choose the n-th model with a weight of 1/n."""
    count, budget = (20, "32MiB") if bench.is_small else (200, "1GiB")
    design = Design(18, 16, 32, 10) if bench.is_small else Design(18)
    family = Family(design, bench.folder / "family")
    for seed in range(count):
        home = bench.folder / f"many/m{seed}/1"
        home.mkdir(parents=True)
        shutil.copy(family.model(seed), home / "model.onnx")
        (home / "weights.data").hardlink_to(family.folder / "weights.data")
        (home.parent / "config.pbtxt").write_text("max_batch_size: 16 dynamic_batching {}")
    random = np.random.default_rng(0)
    image = random.normal(0, 1, (1, 3, design.side, design.side)).astype(np.float32)
    weights = 1 / np.arange(1, count + 1)
    order = random.choice(count, 8000, p=weights / weights.sum())
    start = time.monotonic()
    with Server(
        bench.folder / "many", "--budget", budget, "--precision", "fp16", device=bench.device
    ) as server:
        print(f"  {count} models were checked in {time.monotonic() - start:.1f} s")
        wrong = count_wrong(server, family, image, count, bench.device)
        for protocol in PROTOCOLS:
            requests = [
                bench.write_request(protocol, f"m{n}", f"m{n}", {"image": image})
                for n in range(count)
            ]
            failures = bench.measure(protocol, server, [requests[n] for n in order], 16, 1)[
                "failures"
            ]
            bench.judge(
                f"{protocol}: {count} models in {budget}",
                f"{failures} failed, {wrong} wrong",
                not failures + wrong,
            )
        peak, evictions = (
            server.metric("pool_peak_held_bytes"),
            server.metric("model_evictions_total"),
        )
        print(f"  The pool's peak was {peak / 2**20:.0f} MiB, with {evictions:.0f} evictions")
