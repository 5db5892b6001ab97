"""`tarn doctor`, on this machine and with stand-ins for a driver and libraries in trouble."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from graphs import DEVICE
from pictures import needs_libvips
from test_command import tarn

from bench.paths import COMMAND, LIBRARY

DRIVER_FUNCTIONS = set(re.findall(r"\0(cu[A-Z]\w+)(?=\0)", LIBRARY.read_bytes().decode("latin-1")))
INTEGRATED, MAJOR, MINOR, VIRTUAL_MEMORY = 18, 75, 76, 102


def card(changes=None):
    """The body of cuDeviceGetAttribute."""
    values = {INTEGRATED: 0, MAJOR: 8, MINOR: 6} | (changes or {})
    cases = "".join(f"which == {which} ? {value} : " for which, value in values.items())
    return {"cuDeviceGetAttribute": f"(int *out, int which) {{ *out = {cases}1; return 0; }}"}


WORKING_DRIVER = {
    "cuDriverGetVersion": "(int *out) { *out = 99010; return 0; }",
    "cuDeviceGetCount": "(int *out) { *out = 2; return 0; }",
    "cuDeviceGet": "(int *out, int ordinal) { *out = ordinal; return 0; }",
    "cuDeviceGetName": '(char *out) { __builtin_strcpy(out, "Stand-in"); return 0; }',
    **card(),
    "cuMemGetInfo_v2": "(long *left, long *all) { *left = 3L << 30; *all = 4L << 30; return 0; }",
    "cuGetErrorString": '(int code, const char **out) { *out = "no luck"; return 0; }',
}

UNUSABLE = "problem: Stand-in cannot be used: it"

with_stand_ins = pytest.mark.skipif(
    not DRIVER_FUNCTIONS or not shutil.which("cc"), reason="needs a build for CUDA, and cc"
)


def checks_of(*arguments, status=0, **environment):
    report = json.loads(tarn("doctor", "--json", *arguments, status=status, **environment).stdout)
    assert report["healthy"] == (status == 0)
    assert all((check["state"] == "ok") == (not check["advice"]) for check in report["checks"])
    return {check["name"]: f"{check['state']}: {check['found']}" for check in report["checks"]}


def build_library(path, functions):
    source = "\n".join(f"int {name}{body}" for name, body in functions.items() if body)
    command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{path.name}", "-xc", "-", "-o", path]
    subprocess.run(command, input=source, text=True, check=True)


def with_driver(folder, **changes):
    """The environment for a driver whose other functions do nothing, and succeed."""
    others = dict.fromkeys(DRIVER_FUNCTIONS, "(void) { return 0; }")
    build_library(folder / "libcuda.so.1", others | WORKING_DRIVER | changes)
    search = f"{folder}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    return {"LD_LIBRARY_PATH": search, "TARN_IMITATE": ""}


def test_this_machine_is_ready():
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if DEVICE == "cpu" else {}
    text = tarn("doctor", **hidden).stdout
    assert f"Tarn is ready, and will run on {DEVICE.split(':')[0]}" in text
    assert re.search(r"^ok +models +[1-9]\d* in /", text, re.M)
    if DEVICE != "cpu":
        assert re.search(r"^ok +cuda:0 +NVIDIA .*, compute capability \d+\.\d, .* free", text, re.M)
        assert re.search(r"^ok +cuDNN +9\.\d+\.\d+, in /", text, re.M)


@needs_libvips
def test_optional_libraries_are_found_and_may_be_missing(tmp_path):
    assert re.fullmatch(r"ok: 8\.\d+\.\d+, in /\S+", checks_of()["libvips"])
    for name in ("libpoppler-glib.so.8", "libfribidi.so.0"):
        (tmp_path / name).mkdir()
        (tmp_path / name / name).write_text("cut short")
    search = os.environ.get("LD_LIBRARY_PATH", "")
    checks = checks_of(LD_LIBRARY_PATH=f"{tmp_path}/libpoppler-glib.so.8:{search}")
    assert re.fullmatch(r"missing: 8.*, without PDF", checks["libvips"])
    assert checks["FriBidi"].startswith("ok: in /")
    checks = checks_of(LD_LIBRARY_PATH=f"{tmp_path}/libfribidi.so.0:{search}")
    assert checks["FriBidi"].startswith("missing: ")


def test_settings_that_are_wrong_are_named(tmp_path):
    checks = checks_of("--models", tmp_path / "absent", status=1, TARN_BUDGET="lots")
    assert checks["models"] == f"missing: {tmp_path}/absent: No such file or directory"
    assert checks["TARN_BUDGET"].startswith("problem: 'lots' is not a size")
    assert "Run tarn-fetch-models" in tarn("doctor", TARN_MODELS=str(tmp_path)).stdout


@with_stand_ins
def test_each_gpu_is_tried(tmp_path):
    second_is_full = "(void **out, int gpu) { *out = out; return gpu ? 2 : 0; }"
    checks = checks_of(status=1, **with_driver(tmp_path, cuDevicePrimaryCtxRetain=second_is_full))
    assert checks["driver"] == f"ok: for CUDA 99.1, in {tmp_path}/libcuda.so.1"
    assert checks["cuda:0"] == "ok: Stand-in, compute capability 8.6, 3 GiB of 4 GiB free"
    assert checks["cuda:1"] == "problem: cannot create a CUDA context: no luck (CUDA error 2)"


@with_stand_ins
@pytest.mark.parametrize(
    ("changes", "name", "found"),
    [
        ({"cuInit": "(void) { return 803; }"}, "driver", "problem: cannot start the CUDA driver"),
        ({"cuInit": "(void) { return 100; }"}, "GPU", "missing: none"),
        (
            {"cuDriverGetVersion": "(int *out) { *out = 11040; return 0; }"},
            "driver",
            "problem: for CUDA 11.4",
        ),
        (
            {"cuFuncGetAttribute": "(int *out) { *out = 75; return 0; }"},
            "cuda:0",
            "problem: this Tarn was built only for GPUs older",
        ),
        ({"cuTensorMapEncodeTiled": None}, "driver", "problem: libcuda.so.1 is too old"),
        (card({MAJOR: 7, MINOR: 0}), "cuda:0", f"{UNUSABLE} has compute capability 7.0"),
        (card({VIRTUAL_MEMORY: 0}), "cuda:0", f"{UNUSABLE} lacks virtual memory"),
        (
            {"cuMemGetAllocationGranularity": "(long *out) { *out = 4 << 20; return 0; }"},
            "cuda:0",
            f"{UNUSABLE} maps memory in units of 4",
        ),
    ],
)
def test_a_driver_in_trouble(tmp_path, changes, name, found):
    checks = checks_of(status=found.startswith("problem"), **with_driver(tmp_path, **changes))
    assert checks[name].startswith(found)


@with_stand_ins
def test_libraries_that_are_damaged_or_lack_a_part(tmp_path):
    environment = with_driver(tmp_path)
    build_library(tmp_path / "libcudnn.so.9", {"cudnnGetVersion": "(void) { __builtin_trap(); }"})
    blas = re.search(rb"libcublasLt\.so\.\d+", LIBRARY.read_bytes())[0].decode()
    for name in ("libcudnn_graph.so.9", blas, "libopenblas.so.0"):
        (tmp_path / name).write_text("cut short")
    checks = checks_of(status=1, **environment)
    assert checks["cuDNN"].startswith(f"problem: {tmp_path}/libcudnn_graph.so.9: ")
    assert checks["cuBLASLt"].startswith(f"problem: {tmp_path}/{blas}: ")
    assert checks["OpenBLAS"].startswith("missing: the CPU needs OpenBLAS")


def as_json(**environment):
    """Whether or not this machine has NVIDIA's libraries, which decide the exit status."""
    done = subprocess.run(
        [COMMAND, "doctor", "--json"],
        env=os.environ | environment,
        capture_output=True,
        check=False,
    )
    return {check["name"]: check for check in json.loads(done.stdout)["checks"]}


@with_stand_ins
@pytest.mark.parametrize(
    ("major", "minor", "imitated", "found"),
    [(7, 5, "", "capability 7.5"), (9, 0, "12.0", "capability 12.0"), (8, 6, "7.5", "on a Hopper")],
)
def test_turing_is_taken_and_only_hopper_imitates(tmp_path, major, minor, imitated, found):
    driver = with_driver(tmp_path, **card({MAJOR: major, MINOR: minor}))
    assert found in as_json(**driver | {"TARN_IMITATE": imitated})["cuda:0"]["found"]


@with_stand_ins
def test_an_integrated_gpu_has_what_the_host_can_spare(tmp_path):
    all_cached = "(long *left, long *all) { *left = 1 << 20; *all = 64 << 20; return 0; }"
    driver = with_driver(tmp_path, **card({INTEGRATED: 1}), cuMemGetInfo_v2=all_cached)
    assert as_json(**driver)["cuda:0"]["found"].endswith("64 MiB of 64 MiB free")


@with_stand_ins
def test_cudnn_for_another_cuda_is_a_problem(tmp_path):
    versions = {"cudnnGetVersion": 90100, "cudnnGetCudartVersion": 11080}
    for part in ("", "_graph", "_ops", "_cnn"):
        bodies = {name: f"(void) {{ return {value}; }}" for name, value in versions.items()}
        build_library(tmp_path / f"libcudnn{part}.so.9", bodies)
    found = checks_of(status=1, **with_driver(tmp_path))["cuDNN"]
    assert found.startswith("problem: 9.1.0 for another CUDA")


@with_stand_ins
@pytest.mark.parametrize(
    ("function", "code", "error"),
    [
        ("cuModuleLoadData", 221, "UnsupportedError"),
        ("cuModuleLoadData", 223, "UnsupportedError"),
        ("cuInit", 802, "BusyError"),
        ("cuInit", 804, "UnsupportedError"),
        ("cuTensorMapEncodeTiled", None, "UnsupportedError"),
    ],
)
def test_a_gpu_that_cannot_start_is_neither_lost_nor_passed_over(tmp_path, function, code, error):
    driver = with_driver(tmp_path, **{function: code and f"(void) {{ return {code}; }}"})
    command = [sys.executable, "-c", "import tarn; tarn.pool_stats('auto')"]
    done = subprocess.run(
        command, env=os.environ | driver, capture_output=True, text=True, check=False
    )
    assert re.search(rf"^tarn\S*\.{error}: ", done.stderr, re.M)
