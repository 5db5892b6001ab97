"""Compares the IDF1 of `track` with that of two published ByteTracks, on the same detections.

Each peer runs with its defaults, and with the settings that did best on the tuning seeds, which
--tune finds again. Tarn runs with its defaults. The figures come from seeds on which nothing was
tuned. It fails if Tarn is behind any peer on any kind of scene.
"""

import argparse
import itertools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import supervision
import trackers

from bench.tracking import own
from bench.tracking.scenes import KINDS, Frame, generate
from bench.tracking.scoring import Tracked, idf1

Tracker = Callable[..., list[Tracked]]
TUNING_SEEDS = range(2)
FIRST_REPORTED_SEED = 1000


def feed(update: Callable[[Any], Any], frames: list[Frame]) -> list[Tracked]:
    answers = []
    for frame in frames:
        rows = frame.detections
        found = update(supervision.Detections(rows[:, :4].copy(), confidence=rows[:, 4].copy()))
        confirmed = found.tracker_id >= 0
        answers.append((found.tracker_id[confirmed], found.xyxy[confirmed]))
    return answers


def by_supervision(frames: list[Frame], **settings: float) -> list[Tracked]:
    return feed(supervision.ByteTrack(**settings).update_with_detections, frames)


def by_trackers(frames: list[Frame], **settings: float) -> list[Tracked]:
    return feed(trackers.ByteTrackTracker(**settings).update, frames)


# For each setting of a peer, the values that --tune tries. The first is the one that it chose.
PEERS: dict[str, tuple[Tracker, dict[str, list[float]]]] = {
    "supervision": (
        by_supervision,
        {
            "track_activation_threshold": [0.15, 0.25],
            "minimum_matching_threshold": [0.9, 0.8],
            "lost_track_buffer": [60, 30],
        },
    ),
    "trackers": (
        by_trackers,
        {
            "track_activation_threshold": [0.5, 0.7],
            "high_conf_det_threshold": [0.3, 0.6],
            "minimum_iou_threshold": [0.2, 0.1],
            "lost_track_buffer": [60, 30],
        },
    ),
}


def mean_idf1(tracker: Tracker, sequences: list[list[Frame]], settings: dict[str, float]) -> float:
    return 100 * float(np.mean([idf1(frames, tracker(frames, **settings)) for frames in sequences]))


def tune() -> None:
    sequences = [generate(kind, seed) for kind in KINDS.values() for seed in TUNING_SEEDS]
    for name, (tracker, choices) in PEERS.items():
        grid = [dict(zip(choices, v, strict=True)) for v in itertools.product(*choices.values())]
        scores = [mean_idf1(tracker, sequences, settings) for settings in grid]
        print(f"{name}: {max(scores):.1f} with {grid[int(np.argmax(scores))]}", flush=True)


def compare(seeds: range) -> bool:
    runs: dict[str, tuple[Tracker, dict[str, float]]] = {"Tarn": (own.track, {})}
    for name, (tracker, choices) in PEERS.items():
        runs[name] = tracker, {}
        runs[f"{name}, tuned"] = tracker, {key: values[0] for key, values in choices.items()}
    print(f"| IDF1 | {' | '.join(runs)} |\n|{'---|' * (len(runs) + 1)}")
    table = []
    for name, kind in KINDS.items():
        sequences = [generate(kind, seed) for seed in seeds]
        table.append([mean_idf1(tracker, sequences, chosen) for tracker, chosen in runs.values()])
        print(f"| {name} | {' | '.join(f'{score:.1f}' for score in table[-1])} |", flush=True)
    print(f"| mean | {' | '.join(f'{score:.1f}' for score in np.mean(table, 0))} |")
    return all(row[0] >= max(row) for row in table)


def main() -> None:
    parser = argparse.ArgumentParser("./dev tracking", description=__doc__)
    parser.add_argument("--seeds", type=int, default=5, help="sequences of each kind")
    parser.add_argument("--tune", action="store_true", help="search for the peers' best settings")
    options = parser.parse_args()
    if options.tune:
        tune()
    elif not compare(range(FIRST_REPORTED_SEED, FIRST_REPORTED_SEED + options.seeds)):
        sys.exit("Tarn is behind a peer")


if __name__ == "__main__":
    main()
