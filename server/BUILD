# tarn-server, which sees only the library's public header. A folder may use those before it.
load("//bazel:rules.bzl", "c_binary", "c_library")

package(default_visibility = ["//tests:__subpackages__"])

genrule(
    name = "schema",
    srcs = ["grpc/inference.proto"],
    outs = [
        "grpc/inference.pb-c.c",
        "grpc/inference.pb-c.h",
    ],
    cmd = "protoc-c --proto_path=$$(dirname $<) --c_out=$(RULEDIR)/grpc $<",
)

# Each file of the page becomes a C string, such as page_html.
genrule(
    name = "page",
    srcs = glob(["page/page.*"]),
    outs = ["page.c"],
    cmd = """for file in $(SRCS); do
      echo "const char page_$${file##*.}[] ="
      od -An -v -tx1 $$file | sed 's/ /\\\\x/g; s/.*/"&"/'
      echo ";"
    done >$@""",
)

[
    c_library(
        name = folder,
        srcs = glob([folder + "/*.c"]) + generated,
        hdrs = glob([folder + "/*.h"]),
        linkopts = [
            "-lm",
            "-pthread",
        ],
        deps = deps,
    )
    for folder, generated, deps in [
        (
            "common",
            [],
            [
                "//include:public_header",
                "@jansson",
                "@nettle",
                "@zlib",
            ],
        ),
        (
            "repository",
            [],
            [":common"],
        ),
        (
            "calls",
            [],
            [":repository"],
        ),
        (
            "http",
            [":page"],
            [
                ":calls",
                "@microhttpd",
            ],
        ),
        (
            "grpc",
            [":schema"],
            [
                ":calls",
                "@nghttp2",
                "@protobuf_c",
            ],
        ),
    ]
]

c_binary(
    name = "tarn-server",
    srcs = ["main.c"],
    deps = [
        ":grpc",
        ":http",
        "//:tarn",
    ],
)
