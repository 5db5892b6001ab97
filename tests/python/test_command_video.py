"""Video files in `tarn run`. The ffmpeg command makes them, and says what they hold."""

import json
import os
import re
import shutil
import struct
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from graphs import DEVICE, Graph
from pictures import pixels_config, pixels_of, run
from test_command import STRIP, tarn

from bench.paths import COMMAND

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs FFmpeg")
H264 = "-c:v libx264 -pix_fmt yuv420p -bf 3 -g 10"
MP4_HEAD = b"\0\0\0\x18ftypisom" + bytes(64)


def ffmpeg(*arguments, data=None):
    return subprocess.check_output(["ffmpeg", "-v", "error", "-y", *arguments], input=data)


def make(path, options=H264, size=(64, 48), count=12, rate=10):
    """Smooth colours that drift, so that no two frames or sides are alike."""
    y, x = np.mgrid[: size[1], : size[0]]
    frames = [np.dstack([x * 3 + 20, y * 3 + 60, (x + y) // 2 + 4 * i]) for i in range(count)]
    source = f"-f rawvideo -pix_fmt rgb24 -s {size[0]}x{size[1]} -r {rate} -i -"
    ffmpeg(*source.split(), *options.split(), path, data=np.uint8(frames).tobytes())
    return path


def frames_of(path, size=(64, 48)):
    scale = "-vf scale=flags=neighbor+accurate_rnd+full_chroma_int"
    options = f"{scale} -vsync 0 -f rawvideo -pix_fmt rgb24 -"
    return np.frombuffer(ffmpeg("-i", path, *options.split()), np.uint8).reshape(-1, *size[::-1], 3)


def assert_frames(rows, wanted):
    np.testing.assert_allclose([pixels_of(row) for row in rows], wanted, atol=1)


@pytest.fixture
def config(tmp_path):
    return pixels_config(tmp_path)


@needs_ffmpeg
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", H264),
        ("a.mkv", H264 + " -vf scale=out_color_matrix=bt709 -colorspace bt709"),
        ("a.mov", H264 + " -pix_fmt yuvj420p"),
        ("a.webm", "-c:v libvpx-vp9 -pix_fmt yuv420p -vf scale=out_range=pc -color_range pc"),
        ("a.mp4", H264 + " -pix_fmt yuv420p10le -colorspace bt2020nc"),
        ("a.mkv", "-c:v ffv1 -pix_fmt gray"),
        ("a.mkv", "-c:v ffv1 -pix_fmt bgr0"),
        ("a.avi", H264),
        ("a.avi", "-c:v mjpeg"),
        ("a.ts", H264),
        ("a.m2ts", H264),
        ("a.mpg", "-c:v mpeg2video -bf 2"),
        ("a.flv", H264),
        ("a.h264", H264),
        ("a.hevc", "-c:v libx265 -pix_fmt yuv420p -x265-params log-level=none"),
    ],
)
def test_each_frame_gets_a_line_with_its_time(config, tmp_path, name, options):
    video = make(tmp_path / name, options)
    rows, said = run(config, shutil.copy(video, tmp_path / "unnamed"))
    assert said == ""
    assert [row["input_frame"] for row in rows] == list(range(12))
    assert [row["input_time"] for row in rows] == pytest.approx(np.arange(12) / 10, abs=1e-3)
    assert_frames(rows, frames_of(video))


@needs_ffmpeg
@pytest.mark.parametrize(
    ("degrees", "size", "sampling"),
    [(0, (51, 33), 420), (90, (64, 48), 420), (180, (51, 33), 444), (270, (51, 33), 444)],
)
def test_a_phones_video_comes_upright_at_any_size(config, tmp_path, degrees, size, sampling):
    options = f"-c:v libvpx-vp9 -pix_fmt yuv{sampling}p"
    stored = make(tmp_path / "a.mp4", options, size, count=2).read_bytes()
    cosine, sine = (round(f(np.radians(degrees))) << 16 for f in (np.cos, np.sin))
    matrix = np.array([cosine, sine, 0, -sine, cosine], ">i4").tobytes()
    at = stored.index(b"tkhd") + 44
    (tmp_path / "a.mp4").write_bytes(stored[:at] + matrix + stored[at + len(matrix) :])
    rows, _ = run(config, tmp_path / "a.mp4")
    assert_frames(rows, frames_of(tmp_path / "a.mp4", size[::-1] if degrees % 180 else size))


@needs_ffmpeg
def test_times_follow_the_file_and_every_skips_frames(config, tmp_path):
    video = make(tmp_path / "a.mkv", H264 + " -vf setpts=N*N/10/TB -vsync 0")
    rows, _ = run(config, video, "--every", "5")
    assert [(row["input_frame"], row["input_time"]) for row in rows] == [(0, 0), (5, 2.5), (10, 10)]
    assert_frames(rows, frames_of(video)[::5])


@needs_ffmpeg
def test_joined_recordings_may_change_their_size(config, tmp_path):
    options = "-c:v libx264 -pix_fmt yuv444p"
    parts = [make(tmp_path / "a.h264", options), make(tmp_path / "b.h264", options, (32, 20))]
    (tmp_path / "both").write_bytes(b"".join(part.read_bytes() for part in parts))
    rows, _ = run(config, tmp_path / "both")
    assert [row["input_time"] for row in rows] == pytest.approx(np.arange(24) / 10, abs=1e-3)
    assert_frames(rows[:12], frames_of(parts[0]))
    assert_frames(rows[12:], frames_of(parts[1], (32, 20)))


@needs_ffmpeg
@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mp4", " -movflags faststart"), ("a.mkv", ""), ("a.avi", ""), ("a.ts", ""), ("a.flv", "")],
)
def test_a_cut_video_gives_its_frames_and_then_an_error(config, tmp_path, name, options):
    video = make(tmp_path / name, H264 + options + " -vf noise=alls=30:allf=t", count=30)
    whole, _ = run(config, video)
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 2 // 3 | 1])
    (*frames, failure, after), said = run(config, video, STRIP, "--jobs", "3", status=1)
    assert said == ""
    assert 10 < len(frames) < 30
    assert {row["page_pixels"] for row in frames} < {row["page_pixels"] for row in whole}
    assert failure.keys() == {"input", "error"}
    assert "cut short or damaged" in failure["error"]
    assert after["input"] == str(STRIP)


@needs_ffmpeg
def test_a_transport_stream_may_start_anywhere(config, tmp_path):
    video = make(tmp_path / "a.ts", count=30)
    whole, _ = run(config, video)
    video.write_bytes(video.read_bytes()[1001:])
    (*frames, failure), _ = run(config, video, status=1)
    assert [row["page_pixels"] for row in frames] == [row["page_pixels"] for row in whole[10:]]
    assert "at frame 0 or later" in failure["error"]


@needs_ffmpeg
def test_frames_after_damage_are_read(config, tmp_path):
    video = make(tmp_path / "a.mp4", H264 + " -vf noise=alls=30:allf=t", count=30)
    whole, _ = run(config, video)
    data = bytearray(video.read_bytes())
    data[len(data) * 4 // 10 : len(data) // 2] = bytes(len(data) // 2 - len(data) * 4 // 10)
    video.write_bytes(data)
    (*frames, failure), _ = run(config, video, status=1)
    first_damaged = int(re.search(r"damaged, at frame (\d+) or later", failure["error"])[1])
    assert first_damaged > 5
    assert frames[:first_damaged] == whole[:first_damaged]
    for ours, wanted in zip(frames[-5:], whole[-5:], strict=True):
        assert ours | {"input_frame": 0} == wanted | {"input_frame": 0}


@needs_ffmpeg
def test_what_is_not_one_whole_local_video_is_refused(config, tmp_path):
    video = make(tmp_path / "a.mp4")
    make(tmp_path / "a.ts")
    ffmpeg("-f", "lavfi", "-i", "sine=duration=0.1", tmp_path / "sound.mp4")
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile a.mp4\n")
    (tmp_path / "list.m3u8").write_text("#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\na.ts\n")
    (tmp_path / "no-index.mp4").write_bytes(video.read_bytes()[:900])
    causes = {
        tmp_path / "list.mp4": "nor a video in MP4",
        tmp_path / "list.m3u8": "nor a video in MP4",
        f"file:{video}": "No such file",
        f"concat:{video}|{video}": "No such file",
        tmp_path / "sound.mp4": "holds no video",
        tmp_path / "no-index.mp4": "no frame can be read",
    }
    errors = {row["input"]: row["error"] for row in run(config, *causes, status=1)[0]}
    assert all(cause in errors[str(path)] for path, cause in causes.items()), errors
    (row,), _ = run(config, video, "--max-pixels", "3000", status=1)
    assert "64x48, which is over the limit of 3000 pixels" in row["error"]


@needs_ffmpeg
def test_a_movie_that_refers_to_another_file_does_not_open_it(config, tmp_path):
    data = make(tmp_path / "a.mov").read_bytes()
    path = os.fsencode(tmp_path / "a.mov").ljust(400, b"\0")
    alias = bytes(130) + struct.pack(">HH16xHH400sh2x", 1, 1, 2, len(path), path, -1)
    at = data.rindex(b"url ") - 4
    movie = bytearray(data)
    movie[at : at + 12] = struct.pack(">I4s4x", 12 + len(alias), b"alis") + alias
    for holder in (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"):
        size_at = data.rindex(holder, 0, at) - 4
        struct.pack_into(
            ">I", movie, size_at, struct.unpack_from(">I", data, size_at)[0] + len(alias)
        )
    (tmp_path / "b.mov").write_bytes(movie)
    assert ffmpeg("-enable_drefs", "1", "-i", tmp_path / "b.mov", "-f", "rawvideo", "-")
    (row,), _ = run(config, tmp_path / "b.mov", status=1)
    assert "no frame that can be read" in row["error"]


def test_a_video_is_for_tarn_run_and_not_for_a_pipe(config, tmp_path):
    (tmp_path / "a.mp4").write_bytes(MP4_HEAD)
    said = tarn("bench", config, tmp_path / "a.mp4", "--device", DEVICE, status=1).stderr
    assert "only tarn run reads" in said
    command = [COMMAND, "run", config, "-", "--device", DEVICE]
    piped = subprocess.run(command, input=MP4_HEAD, capture_output=True, check=False)
    assert "cannot come through a pipe" in json.loads(piped.stdout)["error"]


def test_without_ffmpeg_the_package_is_named(config, tmp_path):
    library = re.search(rb"libavformat\.so\.\d+", COMMAND.read_bytes())[0].decode()
    package = library.replace(".so.", "")
    (tmp_path / library).write_text("not a library")
    hidden = {"LD_LIBRARY_PATH": f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}"}
    (tmp_path / "clips").mkdir()
    (tmp_path / "clips/a.mp4").write_bytes(MP4_HEAD)
    shutil.copy(STRIP, tmp_path / "clips")
    (row,), _ = run(config, tmp_path / "clips/a.mp4", status=1, **hidden)
    assert f"install FFmpeg's {package}" in row["error"]
    (row,), said = run(config, tmp_path / "clips", **hidden)
    assert f"left out 1 video that needs FFmpeg (install {package}" in said
    assert re.search(rf"^missing +FFmpeg .*\n.* {package} ", tarn("doctor", **hidden).stdout, re.M)


@needs_ffmpeg
def test_a_folders_videos_take_turns_and_are_drawn(config, tmp_path):
    assert re.search(r"^ok +FFmpeg +\S+, in /", tarn("doctor").stdout, re.M)
    folder = tmp_path / "clips"
    folder.mkdir()
    make(folder / "a.MP4", count=3)
    make(folder / "b.mkv", count=2)
    shutil.copy(STRIP, folder / "c.png")
    (folder / "d.ts").write_text("export {};")
    rows, said = run(config, folder, "--jobs", "4", "--draw", tmp_path / "drawn")
    order = [f"{os.path.basename(row['input'])[0]}{row.get('input_frame', '')}" for row in rows]
    assert order == ["a0", "b0", "a1", "b1", "a2", "c"]
    assert rows == run(config, folder)[0]
    assert "left out 1 file of another kind" in said
    assert len(list((tmp_path / "drawn").iterdir())) == 6
    href = ElementTree.parse(tmp_path / "drawn/a.MP4.frame-000002.svg").getroot()[0].get("href")
    assert_frames([{"page_pixels": href}], frames_of(folder / "a.MP4")[2:])


@needs_ffmpeg
@pytest.mark.parametrize("most_sequences", [2, 100])
def test_each_video_is_a_sequence_whose_frames_keep_their_order(tmp_path, most_sequences):
    """Each answer depends on all the frames before it, and on their order."""
    g = Graph(tmp_path)
    pixels, memory = g.input(1, 3, 4, 4), g.input(1, 3, 4, 4)
    remembered = g.Add(g.Mul(memory, 0.5), pixels)
    g.save(remembered)
    config = tmp_path / "memory.yaml"
    config.write_text(f"""
version: 1
sequences: {{max: {most_sequences}}}
inputs: {{frame: image}}
models: {{m: model.onnx}}
steps:
  small: {{op: to_tensor, from: frame, height: 4, width: 4}}
  sum: {{model: m, from: {{input0: small}},
        feedback: {{input1: {{from: {remembered}, shape: [1, 3, 4, 4]}}}}}}
outputs: {{small: small, sum: sum}}
""")
    first = make(tmp_path / "0.mp4", count=25)
    videos = [first, *(shutil.copy(first, tmp_path / f"{i}.mp4") for i in range(1, 11))]
    rows, _ = run(config, *videos, "--jobs", "6")
    assert len(rows) == 25 * len(videos)
    sums = {}
    for row in rows:
        sums[row["input"]] = sums.get(row["input"], 0) / 2 + np.array(row["small"])
        np.testing.assert_allclose(row["sum"], sums[row["input"]], atol=1e-4)
