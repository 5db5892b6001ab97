"""The `tarn` command as a person meets it: help, folders, pipes, a terminal and Ctrl-C."""

import json
import os
import pty
import re
import shlex
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from graphs import DEVICE
from test_command import STRIP, tarn
from test_command_inputs import echo, npy, rows_of, tensor

import tarn as package
from bench.paths import COMMAND, CONFIG

COMMANDS = ["run", "check", "inspect", "bench", "doctor", "schema", "init"]


@pytest.fixture
def numbers(tmp_path):
    """A config that echoes a number, and a folder with the numbers 1 to 12."""
    folder = tmp_path / "numbers"
    folder.mkdir()
    for number in range(1, 13):
        np.save(folder / f"n{number}.npy", number)
    return echo(tmp_path, x=tensor("int64", 0)), folder


def on_terminal(*arguments, **environment):
    """What goes to a terminal that has standard input and standard error, and the output."""
    ours, theirs = pty.openpty()
    command = [COMMAND, *arguments, "--device", DEVICE]
    environment = os.environ | {"TERM": "xterm"} | environment
    with subprocess.Popen(
        command, stdin=theirs, stdout=subprocess.PIPE, stderr=theirs, env=environment
    ) as process:
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError, match="Input/output"):  # How a terminal ends.
            while True:
                shown += os.read(ours, 4096)
        os.close(ours)
        return shown.decode(), process.stdout.read().decode()


def test_version_and_help_go_to_standard_output():
    assert tarn("--version").stdout == f"tarn {package.__version__}\n"
    assert re.findall(r"^  tarn (\w+) .*  \w", tarn("--help").stdout, re.M)[:7] == COMMANDS
    assert tarn("help").stdout == tarn("-h").stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_with_its_own_options_and_examples(command):
    text = tarn(command, "--help").stdout
    assert text == tarn("help", command).stdout
    assert text.startswith(f"Usage: tarn {command}")
    assert max(map(len, text.splitlines())) <= 100
    about, examples = text.split("Examples:\n")
    assert all(f"tarn {command}" in line for line in examples.splitlines())
    used = {word for word in shlex.split(examples) if word.startswith("--")}
    assert used <= set(re.findall(r"^  (--\w+)", about, re.M))


@pytest.mark.skipif(not Path("docs").is_dir(), reason="the bundle has no manual")
def test_the_manual_has_each_option_with_its_commands():
    takers = {}
    for command in COMMANDS:
        for option in re.findall(r"^  (--\w+)", tarn(command, "--help").stdout, re.M):
            takers.setdefault(option, []).append(command)
    manual = Path("docs/command-line.md").read_text()
    rows = re.findall(r"^\| `(--\w+)[^`]*` \| ([\w, ]+) \|", manual, re.M)
    assert {option: commands.split(", ") for option, commands in rows} == takers


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--jobs"], "--jobs needs a value"),
        (["run", "-x"], "no option '-x'"),
        (["run", "--\x1b[2J"], "'--\\x1b[2J' is unknown"),
        (["run", "--log", "loud"], "--log takes debug, info"),
        (["help", "walk"], "no command 'walk'"),
        (["doctor", "now"], "doctor takes no operands"),
    ],
)
def test_bad_usage_says_what_is_wrong(arguments, message):
    assert message in tarn(*arguments, status=2).stderr


def test_a_folder_gives_its_files_in_the_order_of_their_numbers(numbers):
    config, folder = numbers
    (folder / "._n1.npy").write_text("left by macOS")
    (folder / "notes.txt").write_text("no input")
    (folder / "inner.npy").mkdir()
    (folder / "n12.npy").rename(folder / "n12.NPY")
    rows = rows_of(config, f"{folder}/", folder / "n3.npy")
    assert [row["x_out"] for row in rows] == [*range(1, 13), 3]
    assert rows[0]["input"] == str(folder / "n1.npy")
    figures = tarn("bench", config, folder, "--device", DEVICE, "--rounds=1", "--json").stdout
    assert json.loads(figures)["requests"] == 12
    empty, named = rows_of(config, folder / "inner.npy", f"x={folder}", status=1)
    assert "folder with no .npy file" in empty["error"]
    assert "as a plain path" in named["error"]


def test_pictures_from_folders_and_a_pipe_never_overwrite_each_other(tmp_path):
    config = tmp_path / "blank.yaml"
    config.write_text(
        "version: 1\ninputs: {page: image}\noutputs: {color: color.label}\nsteps:\n"
        "  pixels: {op: to_tensor, from: page, width: 1, height: 1}\n"
        "  color: {op: classify, from: pixels, labels: [r, g, b]}\n"
    )
    for name in ("a/p.png", "b/p.png", "b/q.JPEG", "p.png.3"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(STRIP.read_bytes())
    operands = ["a", "p.png.3", "b", "-", "--draw", "new/pictures", "--device", DEVICE]
    command = [COMMAND.resolve(), "run", config, *operands]
    subprocess.run(command, cwd=tmp_path, input=STRIP.read_bytes(), check=True)
    drawn = {path.stem for path in (tmp_path / "new/pictures").iterdir()}
    assert drawn == {"p.png", "p.png.3", "p.png.3.3", "q.JPEG", "stdin"}


def test_standard_input_is_read_once_and_never_from_a_terminal(numbers):
    command = [COMMAND, "run", numbers[0], "x=-", "-", "--device", DEVICE]
    output = subprocess.run(command, input=npy(41), stdout=subprocess.PIPE).stdout
    assert [json.loads(line) for line in output.splitlines()] == [
        {"input": "x=-", "x_out": 41},
        {"input": "-", "error": "standard input is given twice"},
    ]
    assert "is a terminal" in on_terminal("run", numbers[0], "-")[1]


def test_progress_shows_on_a_terminal_alone_and_leaves_no_trace(numbers):
    shown, output = on_terminal("run", *numbers, "absent", "--log", "info")
    assert re.search(r"\r13 of 13, 1 failed, [\d.]+ a second, 0:00 left\x1b\[K\r\x1b\[K$", shown)
    assert "\r0 of 36" in on_terminal("bench", *numbers, "--rounds=1")[0]
    piped = tarn("run", *numbers, "absent", "--device", DEVICE, status=1)
    assert (piped.stdout, piped.stderr) == (output, "")
    assert on_terminal("run", *numbers, TERM="dumb")[0] == ""
    assert (
        "\x1b[K\r\x1b[Ktarn: absent: cannot" in on_terminal("run", *numbers, "absent", "--text")[0]
    )


@pytest.mark.parametrize("option", ["--stats", "--metrics", "--trace", "--draw"])
def test_a_place_that_cannot_be_written_is_found_before_the_work(numbers, option):
    place = numbers[0] / "under-a-file"
    finished = tarn("run", *numbers, "--device", DEVICE, option, place, status=2)
    assert (finished.stdout, "Not a directory" in finished.stderr) == ("", True)


def test_after_ctrl_c_the_reports_are_of_what_was_done(numbers, tmp_path):
    pipe, trace = tmp_path / "pipe", tmp_path / "trace.json"
    os.mkfifo(pipe)
    command = [COMMAND, "run", numbers[0], pipe, numbers[1], "--device", DEVICE, "--trace", trace]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        with pipe.open("wb") as writer:
            process.terminate()  # A shell may have SIGINT ignored here. The two are treated alike.
            status = Path(f"/proc/{process.pid}/status")
            while int(re.search(r"SigCgt:\s*(\w+)", status.read_text())[1], 16) >> 14 & 1:
                pass  # Until the handler has run, and so been reset.
            writer.write(npy(5))
        assert [json.loads(line)["x_out"] for line in process.stdout] == [5]
    assert process.returncode == -signal.SIGTERM
    events = json.loads(trace.read_text())["traceEvents"]
    assert [event.get("cat") for event in events].count("request") == 1


def test_the_log_goes_to_standard_error_from_the_level_asked_for(numbers):
    def log(level):
        return tarn("check", numbers[0], "--device", DEVICE, "--log", level).stderr

    assert re.fullmatch(r"tarn: info: loading .*echo.yaml took \d+ ms\n", log("info"))
    assert log("warning") == ""


def test_the_schema_takes_a_config_and_refuses_a_misspelt_one():
    jsonschema, yaml = pytest.importorskip("jsonschema"), pytest.importorskip("yaml")
    schema = json.loads(tarn("schema").stdout)
    jsonschema.validate(yaml.safe_load(CONFIG.read_text()), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(CONFIG.read_text().replace("unclip", "unclop")), schema)
