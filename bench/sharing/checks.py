"""Guards against timing wrong answers. A stream keeps one answer to each of its inputs."""

from bench.ocr import line_f1, texts_of
from bench.sharing.generator import Figures
from bench.sharing.images import Pages
from bench.sharing.report import SharingReport

SCORE_TOLERANCE = 0.02  # The zoo's, for fp16.
LEAST_F1 = 0.9  # Enlarged pages lose a line or two.


def check_scores(report: SharingReport, title: str, figures: Figures, alone: Figures) -> None:
    """Each image's best score must be the one that it gets when it is sent alone."""
    for got, wanted in zip(figures["answers"], alone["answers"], strict=True):
        if not (got and wanted):
            continue
        scores = got["score"], wanted["score"]
        if None in scores or abs(scores[0] - scores[1]) > SCORE_TOLERANCE * abs(scores[1]):
            report.wrong(figures, f"{title}: an image got {got}, and alone {wanted}")
            return


def check_letters(report: SharingReport, title: str, figures: Figures, pages: Pages) -> None:
    """Spaces do not count, since PP-OCRv4 drops them."""
    pairs = zip(figures["answers"], pages.values(), strict=True)
    readings = [(texts_of(answer), lines) for answer, lines in pairs if answer]
    if readings and (score := line_f1(readings, gap="")) < LEAST_F1:
        report.wrong(figures, f"{title}: the pages were misread: their line F1 is {score:.3f}")
