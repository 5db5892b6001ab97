"""Runs a pipeline over a Ray data set. Ray places the actors, feeds them and restarts them.

pages = ray.data.read_binary_files("scans", include_paths=True)
rows = tarn.ray.run(pages, tarn.CONFIGS / "ocr.yaml", {"page": "bytes"}, actors=4, num_gpus=0.25)
"""

import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
from ray.data import ActorPoolStrategy, Dataset

from ._errors import BadInputError, OverBudgetError, OverQuotaError, TimedOutError
from ._library import StrPath
from ._pipeline import Pipeline
from ._pool import budget_for_share, configure_pool

# What a row brings on itself. Any other error would meet the next row too, so it fails the task.
_ROW_ERRORS = (BadInputError, OverBudgetError, OverQuotaError, TimedOutError)


class Stage:
    """One actor's pipeline, for `map_batches` with `batch_format="pyarrow"`. See `run`."""

    def __init__(
        self,
        config: StrPath,
        inputs: Mapping[str, str],
        *,
        num_gpus: float = 0,
        budget: int | str | None = None,
        model_folder: StrPath | None = None,
        jobs: int = 4,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        # Ray shows an actor only its own GPU, and leaves the sharing of its memory to the actor.
        device = "cuda:0" if num_gpus else "cpu"
        if num_gpus and budget is None:
            budget = budget_for_share(num_gpus)
        configure_pool(device, budget=budget)
        self._pipeline = Pipeline(config, device, model_folder=model_folder)
        self._inputs, self._options = dict(inputs), dict(options or {})
        self._threads = ThreadPoolExecutor(jobs)
        declared = self._pipeline.describe()["inputs"]
        if not self._inputs or self._inputs.keys() - declared.keys():
            raise BadInputError(f"the config's inputs are {list(declared)}, not {list(inputs)}")

    def __call__(self, batch: pa.Table) -> pa.Table:
        names, used = batch.column_names, set(self._inputs.values())
        if missing := used.difference(names):
            raise BadInputError(f"there is no column {missing.pop()!r}; there are {names}")
        if taken := {"outputs", "error"}.intersection(names):
            raise BadInputError(f"there is a column {taken.pop()!r} already; rename it first")
        rows = zip(*(batch[column].to_pylist() for column in self._inputs.values()), strict=True)
        answers = list(self._threads.map(self._answer, rows))
        paths = {name for name in used if batch[name].type in (pa.string(), pa.large_string())}
        # Text keeps one schema in every block, whichever lists are empty and whichever rows fail.
        for place, name in enumerate(["outputs", "error"]):
            batch = batch.append_column(name, pa.array([a[place] for a in answers], pa.string()))
        return batch.drop_columns(list(used - paths))

    def _answer(self, row: tuple[Any, ...]) -> tuple[str | None, str | None]:
        try:
            outputs = self._pipeline.run(dict(zip(self._inputs, row, strict=True)), **self._options)
        except _ROW_ERRORS as error:
            return None, str(error)
        return json.dumps(outputs, ensure_ascii=False, default=np.ndarray.tolist), None


def run(
    dataset: Dataset,
    config: StrPath,
    inputs: Mapping[str, str],
    *,
    actors: int = 1,
    num_gpus: float = 0,
    budget: int | str | None = None,
    model_folder: StrPath | None = None,
    jobs: int = 4,
    options: Mapping[str, Any] | None = None,
    **ray_options: Any,
) -> Dataset:
    """Adds the columns `outputs`, in JSON, and `error`. One of them is null in each row.

    `inputs` names the column for each of the config's inputs; those columns are dropped unless they
    hold paths. Each actor runs `jobs` rows at a time, on the CPU or on `num_gpus` of one GPU, which
    sets its `budget` unless that is given. `options` are for `Pipeline.run`, such as `timeout`, and
    the other keywords for `map_batches`. The config and its models must be on every node.
    """
    if not 0 <= num_gpus <= 1:
        raise BadInputError(
            f"num_gpus is {num_gpus}, but an actor uses at most one GPU; add actors"
        )
    defaults = {"batch_size": 4 * jobs, "compute": ActorPoolStrategy(size=actors)}
    return dataset.map_batches(
        Stage,
        batch_format="pyarrow",
        num_gpus=num_gpus,
        fn_constructor_args=(config, inputs),
        fn_constructor_kwargs={
            "num_gpus": num_gpus,
            "budget": budget,
            "model_folder": model_folder,
            "jobs": jobs,
            "options": options,
        },
        **(defaults | ray_options),
    )
