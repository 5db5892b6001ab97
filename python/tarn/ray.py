"""Runs a pipeline over a Ray data set. Ray places the actors, feeds them and restarts them.

pages = ray.data.read_binary_files("scans", include_paths=True)
rows = tarn.ray.run(pages, tarn.CONFIGS / "ocr.yaml", {"page": "bytes"}, actors=4, num_gpus=0.25)
"""

import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from ray.data import ActorPoolStrategy, Dataset

from ._document import Document, Page
from ._errors import BadInputError, OverBudgetError, OverQuotaError, TimedOutError, UnsupportedError
from ._library import StrPath
from ._pipeline import Pipeline
from ._pool import budget_for_share, configure_pool

# What a row brings on itself. Any other error would meet the next row too, so it fails the task.
_ROW_ERRORS = (BadInputError, OverBudgetError, OverQuotaError, TimedOutError, UnsupportedError)


class _Answer(NamedTuple):
    """Its fields are the columns that are added."""

    input_page: int | None = None
    outputs: str | None = None
    error: str | None = None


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
        pages: bool = False,
        allow_pdf: bool = False,
        dpi: float | None = None,
    ) -> None:
        # Ray shows an actor only its own GPU, and leaves the sharing of its memory to the actor.
        device = "cuda:0" if num_gpus else "cpu"
        if num_gpus and budget is None:
            budget = budget_for_share(num_gpus)
        configure_pool(device, budget=budget)
        self._pipeline = Pipeline(config, device, model_folder=model_folder, allow_pdf=allow_pdf)
        self._inputs, self._options = dict(inputs), dict(options or {})
        self._threads = ThreadPoolExecutor(jobs)
        declared = self._pipeline.describe()["inputs"]
        if not self._inputs or self._inputs.keys() - declared.keys():
            raise BadInputError(f"the config's inputs are {list(declared)}, not {list(inputs)}")
        # Text keeps one schema in every block, whichever lists are empty and whichever rows fail.
        self._added = {"outputs": pa.string(), "error": pa.string()}
        self._paged_input = None
        if pages:
            images = [name for name in self._inputs if declared[name]["type"] == "image"]
            if len(images) != 1:
                raise BadInputError(f"pages=True needs one image input, not {images}")
            self._paged_input = images[0]
            self._added = {"input_page": pa.int64(), **self._added}
        if dpi is not None and not (pages and dpi > 0):
            raise BadInputError("dpi must be a positive number, and needs pages=True")
        self._allow_pdf, self._dpi = allow_pdf, dpi
        # These hold rows' files open and wait, while the other threads run the requests.
        self._row_threads = ThreadPoolExecutor(jobs)

    def __call__(self, batch: pa.Table) -> pa.Table:
        names, used = batch.column_names, set(self._inputs.values())
        if missing := used.difference(names):
            raise BadInputError(f"there is no column {missing.pop()!r}; there are {names}")
        if taken := self._added.keys() & names:
            raise BadInputError(f"there is a column {taken.pop()!r} already; rename it first")
        rows = zip(*(batch[column].to_pylist() for column in self._inputs.values()), strict=True)
        by_row = list(self._row_threads.map(self._answer_row, rows))
        answers = [answer for row in by_row for answer in row]
        paths = {name for name in used if batch[name].type in (pa.string(), pa.large_string())}
        dropped = used - paths
        columns = {name: batch[name] for name in names if name not in dropped}
        if len(answers) > len(by_row):
            repeats = np.repeat(np.arange(len(by_row)), [len(row) for row in by_row])
            columns = {name: column.take(repeats) for name, column in columns.items()}
        for name, kind in self._added.items():
            columns[name] = pa.array([getattr(answer, name) for answer in answers], kind)
        return pa.table(columns, metadata=batch.schema.metadata)

    def _answer_row(self, row: tuple[Any, ...]) -> list[_Answer]:
        inputs = dict(zip(self._inputs, row, strict=True))
        name = self._paged_input
        if name is None or not isinstance(inputs[name], str | bytes):
            return [self._threads.submit(self._answer, inputs, 1).result()]
        try:
            document = Document(inputs[name], allow_pdf=self._allow_pdf, dpi=self._dpi)
        except _ROW_ERRORS as error:
            return [_Answer(error=str(error))]

        def answer_page(page: Page) -> _Answer:
            return self._answer(inputs | {name: page}, page.number)

        with document:
            return list(self._threads.map(answer_page, document))

    def _answer(self, inputs: Mapping[str, Any], page: int) -> _Answer:
        try:
            outputs = self._pipeline.run(inputs, **self._options)
        except _ROW_ERRORS as error:
            return _Answer(page, error=str(error))
        return _Answer(page, json.dumps(outputs, ensure_ascii=False, default=np.ndarray.tolist))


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
    pages: bool = False,
    allow_pdf: bool = False,
    dpi: float | None = None,
    **ray_options: Any,
) -> Dataset:
    """Adds the columns `outputs`, in JSON, and `error`. One of them is null in each row.

    `inputs` names the column for each of the config's inputs; those columns are dropped unless they
    hold paths. Each actor runs `jobs` rows at a time, on the CPU or on `num_gpus` of one GPU, which
    sets its `budget` unless that is given. `options` are for `Pipeline.run`, such as `timeout`, and
    the other keywords for `map_batches`. The config and its models must be on every node.

    With `pages`, each page of a file gives a row, with its number in `input_page`. Without it, a
    file of several pages gives an error row. `allow_pdf` and `dpi` are as for `Document`.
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
            "pages": pages,
            "allow_pdf": allow_pdf,
            "dpi": dpi,
        },
        **(defaults | ray_options),
    )
