"""Decoding leaves libvips as the rest of the process would have it, and survives a fork."""

import subprocess
import sys

from pictures import grey_page, needs_libvips, noise, pdf, saved

from bench.paths import LIBRARY

SCRIPT = """
import ctypes, os, sys
tarn, vips = ctypes.CDLL(sys.argv[1]), ctypes.CDLL("libvips.so.42")
vips.vips_init(b"host")
heard = []
Handler = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p)
handler = Handler(lambda domain, level, message, context: heard.append(message))
vips.g_log_set_handler(b"VIPS", 16, handler, None)

def settings():
    cache = vips.vips_cache_get_max(), vips.vips_cache_get_max_mem()
    return cache, vips.vips_concurrency_get(), os.listdir("/proc/self/fd")

def decode(path):
    document, image, size = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t
    options = (ctypes.c_uint64 * 2)(16, 1)
    assert not tarn.pipeline_document_open(path.encode(), options, ctypes.byref(document), None)
    status = tarn.pipeline_document_decode(document, size(1), ctypes.byref(image), size(96), None)
    tarn.pipeline_image_free(image)
    tarn.pipeline_document_close(document)
    return status

OK, BAD_INPUT, UNSUPPORTED = 0, 1, 4
before = settings()
assert {decode(path) for path in ["GIF", "TIFF", "PDF"] * 10} == {OK}
assert len(os.listdir("/proc/self/task")) == 1
assert [decode("WEBP"), decode("damaged")] == [OK, BAD_INPUT]
assert settings() == before
assert vips.vips_tracked_get_mem() < 1 << 20, vips.vips_tracked_get_mem()
vips.g_log(b"VIPS", 16, b"the host's own")
assert heard == [b"the host's own"]
if not os.fork():
    statuses = [decode(path) for path in ["GIF", "TIFF", "PDF", "WEBP"]]
    os._exit(statuses != [OK, OK, OK, UNSUPPORTED])
assert os.wait()[1] == 0
"""


@needs_libvips
def test_no_setting_file_or_buffer_is_left_behind(tmp_path):
    image = noise(300, 300)
    files = {kind: saved(image, kind) for kind in ("WEBP", "GIF")}
    files["TIFF"] = saved(image, "TIFF", tiffinfo={65000: "a tag that libtiff warns of"})
    files["PDF"] = pdf([grey_page(10)])
    files["damaged"] = files["WEBP"][:30] + b"\xff" * (len(files["WEBP"]) - 30)
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    command = [sys.executable, "-c", SCRIPT, LIBRARY.resolve()]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (finished.returncode, finished.stderr) == (0, ""), finished.stderr
