"""Everything that Tarn takes from the machine."""

load(":cuda_toolkit.bzl", "cuda_toolkit")
load(":system_library.bzl", "system_library")

# buildifier: disable=unnamed-macro
def tarn_dependencies():
    """Declares one repository for each library."""
    cuda_toolkit(name = "cuda")
    system_library(name = "exif", headers = ["libexif"], libraries = ["exif"])
    system_library(name = "ffmpeg", headers = ["libavformat", "libavcodec", "libavutil", "libswscale"])
    system_library(name = "gtest", headers = ["gtest"], libraries = ["gtest"])
    system_library(name = "jansson", headers = ["jansson.h", "jansson_config.h"], libraries = ["jansson"])
    system_library(name = "jpeg", headers = ["jpeglib.h", "jconfig.h", "jerror.h", "jmorecfg.h"], libraries = ["jpeg"])
    system_library(name = "microhttpd", headers = ["microhttpd.h"], libraries = ["microhttpd"])
    system_library(name = "nettle", headers = ["nettle"], libraries = ["nettle"])
    system_library(name = "nghttp2", headers = ["nghttp2"], libraries = ["nghttp2"])
    system_library(name = "openblas", headers = ["cblas.h", "openblas_config.h"])
    system_library(name = "protobuf_c", headers = ["protobuf-c"], libraries = ["protobuf-c"])
    system_library(name = "spng", headers = ["spng.h"], libraries = ["spng"])
    system_library(name = "stb", headers = ["stb"])
    system_library(name = "yaml", headers = ["yaml.h"], libraries = ["yaml"])
    system_library(name = "zlib", headers = ["zlib.h", "zconf.h"], libraries = ["z"])

machine = module_extension(implementation = lambda _: tarn_dependencies())
