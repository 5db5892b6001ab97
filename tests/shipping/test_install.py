"""What a user does with the archive, the wheel and the git URL, in folders outside the checkout."""

import json
import os
import re
import shlex
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import virtualenv
from manual import snippets

import tarn
from bench.ocr import line_f1, texts_of
from bench.paths import HOME, OCR_DATA

ROOT = Path.cwd()
PAGE = ROOT / OCR_DATA / "pages/page-03.jpg"
VERSION = tarn.__version__
BAZEL = 'source "$ROOT/tools/setup.sh" && need_bazel'

CMAKE_LISTS = f"""
cmake_minimum_required(VERSION 3.16)
project(user C)
foreach(unfit 99 0.0.1...0.0.2)
  find_package(tarn ${{unfit}} QUIET)
  if(tarn_FOUND)
    message(FATAL_ERROR "Tarn passed for version ${{unfit}}")
  endif()
endforeach()
find_package(tarn {VERSION} EXACT REQUIRED)
find_package(tarn 0.1 REQUIRED)
{snippets("docs/deployment.md", "cmake")[0]}
configure_file(${{tarn_CONFIGS}}/ocr.yaml . COPYONLY)
add_executable(static_ocr ocr.c)
target_link_libraries(static_ocr tarn::static)
"""


def shell(script, folder, **variables):
    """Runs without what `./dev` sets up for Python. Each variable is quoted by its user."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= {name: str(value) for name, value in variables.items()} | {"PAGE": str(PAGE)}
    command = ["bash", "-euo", "pipefail", "-c", script]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


def assert_is_the_page(lines):
    truth = json.loads((PAGE.parent / "truth.json").read_text())[PAGE.name]
    assert line_f1([(lines, truth)]) > 0.95


def only(pattern):
    (found,) = (ROOT / HOME / "dist").glob(pattern)
    return found


@pytest.fixture(scope="module", params=["archive", pytest.param("git", marks=pytest.mark.long)])
def prefix(request, tmp_path_factory):
    """An install that has been moved, and whose source is gone."""
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "archive":
        shell('tar -xf "$ARCHIVE" && mv tarn-* moved', folder, ARCHIVE=only("*.tar.gz"))
    else:
        script = """git clone --quiet "$URL" source
            source/dev install first
            cd source && source tools/setup.sh && need_bazel && run_bazel clean --expunge
            cd .. && rm -rf source && mv first moved"""
        shell(script, folder, URL=ROOT.as_uri())
    return folder / "moved"


@pytest.fixture
def project(tmp_path):
    for name in ("ocr.c", "read_file.h"):
        shutil.copy(ROOT / "examples" / name, tmp_path)
    return tmp_path


def test_the_command_reads_a_page_with_the_models_that_are_fetched(prefix, tmp_path, long):
    script = """"$P/bin/tarn-fetch-models" >&2
        "$P/bin/tarn" run "$P/share/tarn/ocr.yaml" "$PAGE" """
    fresh = {"TARN_MODELS": "", "XDG_CACHE_HOME": tmp_path} if long else {}
    assert_is_the_page(texts_of(json.loads(shell(script, tmp_path, P=prefix, **fresh))))


@pytest.mark.parametrize(
    ("flags", "is_shared"),
    [
        ("$(pkg-config --libs tarn) -Wl,-rpath,$(pkg-config --variable=libdir tarn)", True),
        ("-l:libtarn.a -Wl,--as-needed $(pkg-config --static --libs tarn)", False),
    ],
    ids=["shared", "static"],
)
def test_a_program_built_with_pkg_config_reads_a_page(prefix, project, flags, is_shared):
    script = f"""pkg-config --exact-version={VERSION} tarn
        cc ocr.c $(pkg-config --cflags tarn) {flags} -o ocr
        ./ocr "$(pkg-config --variable=configdir tarn)/ocr.yaml" "$PAGE" """
    printed = shell(script, project, PKG_CONFIG_PATH=prefix / "lib/pkgconfig")
    assert_is_the_page(printed.splitlines())
    assert ("[libtarn.so.0]" in shell("readelf --dynamic ocr", project)) == is_shared


def test_programs_built_with_cmake_read_a_page(prefix, project):
    (project / "CMakeLists.txt").write_text(CMAKE_LISTS)
    shell('cmake -B build -DCMAKE_PREFIX_PATH="$P" && cmake --build build', project, P=prefix)
    for program in ("ocr", "static_ocr"):
        assert_is_the_page(shell(f'build/{program} build/ocr.yaml "$PAGE"', project).splitlines())


def test_the_library_has_its_three_names(prefix):
    assert os.readlink(prefix / "lib/libtarn.so") == "libtarn.so.0"
    assert os.readlink(prefix / "lib/libtarn.so.0") == f"libtarn.so.{VERSION}"


def test_the_static_library_defines_only_what_the_shared_one_exports(prefix):
    static = shell("nm --extern-only --defined-only lib/libtarn.a", prefix)
    shared = shell("nm --dynamic --defined-only lib/libtarn.so", prefix)
    assert set(re.findall(r" \w (\S+)", static)) == set(re.findall(r" T (\w+)@", shared)) != set()


def test_the_wheel_reads_a_page_with_the_libraries_that_it_carries(tmp_path):
    program = """import json, os, tarn
with tarn.Pipeline(tarn.CONFIGS / "ocr.yaml", "cpu") as ocr:
    print(json.dumps([ocr.run(page=os.environ["PAGE"]), open("/proc/self/maps").read()]))"""
    virtualenv.cli_run([str(tmp_path / "new env"), "--no-periodic-update"], setup_logging=False)
    script = f"""source 'new env/bin/activate'
        pip install --quiet --no-compile "$WHEEL" >&2
        tarn-fetch-models >&2
        python -c {shlex.quote(program)}"""
    read, mapped = json.loads(shell(script, tmp_path, WHEEL=only("*.whl")))
    assert_is_the_page(texts_of(read))
    ours = set(re.findall(r"/.*/lib(?:tarn|jpeg|yaml|jansson|exif|nettle|spng).*", mapped))
    assert len(ours) == 7
    assert all(path.startswith(str(tmp_path)) for path in ours)
    assert "site-packages/tarn/lib/tarn/libopenblas.so.0" in mapped


@pytest.mark.skipif(not shutil.which("nvcc"), reason="a build for the CPU opens none of them")
def test_the_wheel_opens_the_nvidia_libraries_that_pip_put_beside_it(tmp_path):
    with zipfile.ZipFile(only("*.whl")) as wheel:
        wheel.extractall(tmp_path)
    script = """mkdir -p nvidia/cudnn/lib
        gcc -shared -x c /dev/null -o nvidia/cudnn/lib/libcudnn.so.9
        env -u LD_LIBRARY_PATH python3 -c "$PROGRAM" """
    program = "import tarn; tarn.diagnose(); print(open('/proc/self/maps').read())"
    mapped = shell(script, tmp_path, PROGRAM=program, PYTHONPATH=Path(np.__file__).parents[1])
    assert f"{tmp_path}/nvidia/cudnn/lib/libcudnn.so.9" in mapped


def test_each_carried_library_comes_with_its_licence_and_source():
    with zipfile.ZipFile(only("*.whl")) as wheel:
        carried = [path.name for path in zipfile.Path(wheel, "tarn/lib/tarn/").iterdir()]
        folder = zipfile.Path(wheel, "tarn/share/doc/tarn/third-party/")
        sources = re.findall(r"(\S+)\tapt-get source \S+=\S+", (folder / "README").read_text())
        assert sorted(sources) == sorted(name.replace("-tarn", "") for name in carried)
        assert sum(path.name.endswith(".copyright") for path in folder.iterdir()) == len(carried)
        assert {"LGPL-2.1", "GPL-3"} <= {path.name for path in folder.iterdir()}


def offline_options(folder, file):
    """Stand-ins for what Bazel's own tools would download."""
    shims = shutil.copytree(ROOT / "bazel/shims", folder / "shims")
    if file == "WORKSPACE":
        return [
            "--noenable_bzlmod",
            *(f"--override_repository={s.name}={s}" for s in shims.iterdir()),
        ]
    host = 'use_extension("//host:extension.bzl", "host_platform")'
    modules = {
        "platforms": f'use_repo({host}, "host_platform")',
        "rules_cc": 'bazel_dep(name = "platforms")',
    }
    embedded = shell(f"{BAZEL} && run_bazel info install_base 2>&1 | tail -1", ROOT, ROOT=ROOT)
    shutil.copytree(Path(embedded.strip(), "platforms"), shims / "platforms")
    unused = "apple_support buildozer protobuf rules_java rules_license rules_proto zlib"
    for name in ["platforms", "rules_cc", "rules_python", *unused.split()]:
        (shims / name).mkdir(exist_ok=True)
        (shims / name / "MODULE.bazel").write_text(
            f'module(name = "{name}")\n{modules.get(name, "")}'
        )
    named = [path.parent for path in shims.glob("*/MODULE.bazel")]
    overrides = [f"--override_module={path.name}={path}" for path in named]
    return ["--noenable_workspace", f"--registry={shims.as_uri()}", *overrides]


@pytest.mark.long
@pytest.mark.parametrize("file", ["MODULE.bazel", "WORKSPACE"])
def test_another_bazel_workspace_depends_on_the_git_url(project, file):
    """Each is the manual's, and compiles all of Tarn anew. The first leaves out CUDA."""
    module, workspace, build = snippets("docs/deployment.md", "starlark")
    text = workspace if file == "WORKSPACE" else module
    commit = shell("git rev-parse HEAD", ROOT).strip()
    (project / file).write_text(text.replace("URL", ROOT.as_uri()).replace("COMMIT", commit))
    (project / "BUILD").write_text(build)
    options = ["--experimental_repository_disable_download", *offline_options(project, file)]
    (project / ".bazelrc").write_text(shlex.join(["common", *options]))
    shutil.copy(ROOT / ".bazelversion", project)
    script = f"""{BAZEL}
        trap 'run_bazel clean --expunge' EXIT
        run_bazel build -c opt //:ocr
        bazel-bin/ocr "$ROOT/configs/ocr.yaml" "$PAGE" """
    cuda = {} if file == "WORKSPACE" else {"TARN_CUDA": "off"}
    assert_is_the_page(shell(script, project, ROOT=ROOT, **cuda).splitlines())
