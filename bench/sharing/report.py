"""Two tables: each measurement as it comes, and at the end the targets."""

from bench.sharing.generator import Figures
from bench.speed.report import Report, Target, show

MEASUREMENT = "{:46}{:>9}{:>8}{:>8}{:>8}{:>8}{:>7}{:>8}{:>8}{:>8}"
HEADINGS = "a second", "p50 ms", "p99", "p99.9", "worst", "batch", "misses", "graphs", "failed"
VERDICT = "{:62}{:>11}{:>14}  {}"


def percent(share: float | None) -> float | None:
    return None if share is None else 100 * share


class SharingReport(Report):
    def __init__(self) -> None:
        super().__init__()
        self.verdicts: list[str] = []

    def line(self, target: Target, *cells: str) -> None:
        self.rows.append(target)
        self.verdicts.append(VERDICT.format(target.title, cells[0], str(target), cells[-1]))

    def print_headings(self) -> None:
        print(MEASUREMENT.format("load", *HEADINGS), flush=True)

    def measurement(self, title: str, figures: Figures) -> None:
        """`batch` is the requests that a model's run served, and `graphs` counts the CUDA graphs
        that were built meanwhile, which shows a warm-up that was too short."""
        times = [show(figures[key]) for key in ("p50_ms", "p99_ms", "p999_ms", "worst_ms")]
        batch, misses = figures["mean_batch"], figures["miss_rate"]
        cells = (
            show(figures["per_second"]),
            *times,
            "-" if batch is None else f"{batch:.1f}",
            "-" if misses is None else f"{misses:.1%}",
            figures["graphs_built"],
            figures["failures"],
        )
        print(MEASUREMENT.format(title, *cells), flush=True)
        if figures["failures"]:
            self.errors.append(f"{title}: {figures['failures']} failed: {figures['first_failure']}")

    def judge(self, target: Target, figure: float | None, *sources: Figures) -> None:
        """A figure that leaves out failed requests, or times wrong answers, meets no target."""
        if any(source["failures"] for source in sources):
            self.line(target, show(figure, target.unit), "requests failed")
        elif figure is None:
            self.not_measured(target)
        else:
            self.row(target, figure, is_right=not any(each.get("wrong") for each in sources))

    def wrong(self, figures: Figures, message: str) -> None:
        figures["wrong"] = True
        self.errors.append(message)

    def print_verdicts(self) -> None:
        print("", VERDICT.format("what", "Tarn", "target", "result"), *self.verdicts, sep="\n")
        if self.notes:
            print("", *self.notes, sep="\n")
