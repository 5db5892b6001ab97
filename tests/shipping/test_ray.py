"""tarn.ray on a cluster of two nodes, both on this machine's loopback."""

import ctypes.util
import json
import os
import secrets
import shutil
import signal
import tempfile
from pathlib import Path

import numpy as np
import pytest
from manual import snippets
from PIL import Image

import tarn
from bench.ocr import texts_of
from bench.paths import CONFIG, OCR_DATA

# Ray reads these as it is imported. The first keeps it on loopback.
os.environ |= {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_TOKEN": secrets.token_hex(),
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    # Its own limits are too short for a loaded machine.
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_worker_register_timeout_seconds": "300",
}

import ray  # noqa: E402
from ray.cluster_utils import Cluster  # noqa: E402

import tarn.ray  # noqa: E402

STRIP = (OCR_DATA / "awkward/thin-strip.png").resolve()
BAD = (OCR_DATA / "awkward/cut-short.jpg").resolve()


@pytest.fixture(scope="module")
def cluster():
    """Even with no dashboard and no reports, Ray's API server asks cloud metadata services where it
    is. Nothing here needs that server. The folder's path is short because sockets lie in it."""
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        patch.setattr(ray._private.node.Node, "start_api_server", lambda *_, **__: None)
        patch.setenv("RAY_TMPDIR", folder)
        nodes = Cluster()
        try:
            for _ in range(2):
                nodes.add_node(num_cpus=2, node_ip_address="127.0.0.1", include_dashboard=False)
            ray.init(address=nodes.address, log_to_driver=False)
            ray.data.DataContext.get_current().wait_for_min_actors_s = 600
            yield
        finally:
            ray.shutdown()
            nodes.shutdown()


@pytest.fixture(scope="module")
def config(tmp_path_factory, long):
    path = tmp_path_factory.mktemp("ray") / "ocr.yaml"
    path.write_text(CONFIG.read_text().replace("min_side: 736", f"min_side: {736 if long else 32}"))
    return path


@pytest.fixture(scope="module")
def expected(config, long):
    """Each image's text in this process."""
    pages = sorted((OCR_DATA / "pages").resolve().glob("*.jpg"))
    if not long:
        for i, page in enumerate(pages[:8]):
            Image.open(page).crop((0, 0, 320, 160)).save(config.parent / f"{i}.png")
        pages = sorted(config.parent.glob("*.png"))
    with tarn.Pipeline(config, "cpu") as ocr:
        texts = {str(page): texts_of(ocr.run(page=page)) for page in pages}
    assert len({tuple(lines) for lines in texts.values()}) == len(pages)
    return texts


def watched_stage(folder, fatal_batch):
    class Watched(tarn.ray.Stage):
        """Notes where each actor works. One is killed midway, with a batch in hand."""

        batches = 0

        def __call__(self, batch):
            answered = super().__call__(batch)
            (folder / f"actor-{os.getpid()}").write_text(ray.get_runtime_context().get_node_id())
            self.batches += 1
            if self.batches == fatal_batch:
                try:
                    (folder / "killed").touch(exist_ok=False)
                except FileExistsError:
                    return answered
                os.kill(os.getpid(), signal.SIGKILL)
            return answered

    return Watched


@pytest.mark.parametrize("fatal_batch", [2, pytest.param(None, marks=pytest.mark.long)])
def test_two_nodes_read_as_one_process_does(
    cluster, config, expected, tmp_path, monkeypatch, fatal_batch, long
):
    monkeypatch.setattr(tarn.ray, "Stage", watched_stage(tmp_path, fatal_batch))
    paths = [*expected, str(BAD)]
    if long:
        files = ray.data.read_binary_files(
            paths, include_paths=True, override_num_blocks=len(paths)
        )
    else:
        files = ray.data.from_items([{"path": p, "bytes": Path(p).read_bytes()} for p in paths])
    # No node has room for two such actors.
    options = {"actors": 2, "num_cpus": 1.5, "batch_size": 1}
    rows = tarn.ray.run(files.materialize(), config, {"page": "bytes"}, **options).take_all()

    assert sorted(row["path"] for row in rows) == sorted(paths)
    (failed,) = [row for row in rows if row["error"]]
    assert failed == {"path": str(BAD), "outputs": None, "error": failed["error"]}
    assert "JPEG" in failed["error"]
    read = {row["path"]: texts_of(json.loads(row["outputs"])) for row in rows if row["outputs"]}
    assert read == expected
    nodes = [path.read_text() for path in tmp_path.glob("actor-*")]
    assert len(set(nodes)) == 2
    assert (tmp_path / "killed").exists() == bool(fatal_batch)


@pytest.mark.long
def test_the_manuals_snippet_prints_text_and_errors(cluster, tmp_path, capsys):
    for image in (STRIP, BAD):
        shutil.copy(image, tmp_path)
    (snippet,) = snippets("docs/deployment.md", "python")
    exec(snippet.replace('"scans"', repr(str(tmp_path))), {})
    printed = capsys.readouterr().out
    assert "48213" in printed
    assert "JPEG" in printed


def test_a_bad_config_fails_the_job(cluster):
    files = ray.data.from_items([{"path": str(STRIP)}])
    with pytest.raises(Exception, match="absent.yaml"):
        tarn.ray.run(files, "absent.yaml", {"page": "path"}).take_all()


def test_paths_and_pixels_are_read_and_the_other_columns_kept(config):
    stage = tarn.ray.Stage(config, {"page": "image"})
    pixels = np.asarray(Image.open(STRIP).convert("RGB"))
    for images, kept in [
        ([str(STRIP), "absent.png", None], ["id", "image"]),
        ([pixels, pixels[..., :2], pixels[:0]], ["id"]),
    ]:
        columns = {"id": [7, None, 9], "image": images}
        answered = stage(ray.data.block.BlockAccessor.batch_to_arrow_block(columns)).to_pydict()
        assert list(answered) == [*kept, "outputs", "error"]
        assert answered["id"] == [7, None, 9]
        assert "48213" in answered["outputs"][0]
        assert [bool(error) for error in answered["error"]] == [False, True, True]


@pytest.mark.skipif(not ctypes.util.find_library("vips"), reason="libvips is not installed")
def test_each_page_gives_a_row_or_its_file_an_error(tmp_path):
    config = tmp_path / "pixels.yaml"
    config.write_text(
        "version: 1\ninputs: {page: image}\nsteps: {p: {op: to_pixels, from: page}}\n"
        "outputs: {pixels: p}"
    )
    first, *others = [Image.new("RGB", (width, 8)) for width in (8, 16, 24)]
    for name in ("three.tif", "three.pdf"):
        first.save(tmp_path / name, save_all=True, append_images=others, resolution=72)
    first.save(tmp_path / "one.png")
    files = [(tmp_path / name).read_bytes() for name in ("three.tif", "one.png", "three.pdf")]
    table = tarn.ray.pa.table({"id": [0, 1, 2, 3], "bytes": [*files, b"text"]})

    def widths(**options):
        rows = tarn.ray.Stage(config, {"page": "bytes"}, **options)(table).to_pylist()
        assert all(bool(row["outputs"]) != bool(row["error"]) for row in rows)
        return [
            (r["id"], r.get("input_page"), r["error"] or len(json.loads(r["outputs"])["pixels"][0]))
            for r in rows
        ]

    whole, one, pdf, text = widths()
    assert "3 pages" in whole[2] and one == (1, None, 8) and "PDF" in pdf[2]
    *read, pdf, text = widths(pages=True)
    assert read == [(0, 1, 8), (0, 2, 16), (0, 3, 24), (1, 1, 8)]
    assert (pdf[:2], text[:2]) == ((2, None), (3, None)) and "PDF" in pdf[2]
    assert widths(pages=True, allow_pdf=True, dpi=144)[4:7] == [(2, 1, 16), (2, 2, 32), (2, 3, 48)]


def test_a_row_that_runs_out_of_time_is_an_error_row(config):
    stage = tarn.ray.Stage(config, {"page": "path"}, options={"timeout": 0})
    (row,) = stage(tarn.ray.pa.table({"path": [str(STRIP)]})).to_pylist()
    assert row["outputs"] is None
    assert "limit" in row["error"]


def test_a_mistake_in_the_call_is_not_an_error_row(config):
    stage, table = tarn.ray.Stage(config, {"page": "a"}), tarn.ray.pa.table
    for message, call in [
        (r"inputs are \['page'\], not \['pgae'\]", lambda: tarn.ray.Stage(config, {"pgae": "a"})),
        (r"no column 'a'; there are \['b'\]", lambda: stage(table({"b": [1]}))),
        ("column 'error' already", lambda: stage(table({"a": [b""], "error": [1]}))),
        ("needs pages=True", lambda: tarn.ray.Stage(config, {"page": "a"}, dpi=300)),
        ("at most one GPU", lambda: tarn.ray.run(None, config, {"page": "a"}, num_gpus=2)),
    ]:
        with pytest.raises(tarn.BadInputError, match=message):
            call()


def test_a_share_of_a_gpu_becomes_the_budget_of_its_pool(config, monkeypatch):
    configured = []
    monkeypatch.setattr(tarn._pool, "pool_stats", lambda _: {"device_bytes": 80 << 30})
    monkeypatch.setattr(
        tarn.ray, "configure_pool", lambda d, budget: configured.append((d, budget))
    )
    monkeypatch.setattr(tarn.ray, "Pipeline", lambda path, _, **__: tarn.Pipeline(path, "cpu"))
    tarn.ray.Stage(config, {"page": "a"}, num_gpus=0.25)
    tarn.ray.Stage(config, {"page": "a"}, num_gpus=0.25, budget="1GiB")
    assert configured == [("cuda:0", (18 << 30) - (768 << 20)), ("cuda:0", "1GiB")]
    with pytest.raises(tarn.OverBudgetError, match="use a larger share"):
        tarn.ray.Stage(config, {"page": "a"}, num_gpus=0.01)
