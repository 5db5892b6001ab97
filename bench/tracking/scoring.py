"""IDF1 (Ristani et al., 2016): the F1 score of boxes, once each true identity has been given the
one track that suits it best over the whole sequence."""

from collections import Counter

import numpy as np
from scipy.optimize import linear_sum_assignment

from bench.arrays import Array
from bench.tracking.scenes import Frame, overlaps

Tracked = tuple[Array, Array]  # One frame's ids and boxes.
LEAST_OVERLAP = 0.5


def idf1(frames: list[Frame], answers: list[Tracked]) -> float:
    together: Counter[tuple[int, int]] = Counter()
    boxes = 0
    for frame, (ids, tracked) in zip(frames, answers, strict=True):
        boxes += len(frame.ids) + len(ids)
        truths, tracks = np.nonzero(overlaps(frame.boxes, tracked) >= LEAST_OVERLAP)
        together.update(zip(frame.ids[truths], ids[tracks], strict=True))
    if not together:
        return 0
    pairs = np.array(list(together))
    counts = np.zeros(pairs.max(0) + 1)
    counts[tuple(pairs.T)] = list(together.values())
    return float(2 * counts[linear_sum_assignment(counts, maximize=True)].sum() / boxes)
