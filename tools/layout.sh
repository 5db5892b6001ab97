# shellcheck shell=bash
# Lays out what Bazel has built.

lay_out_install() {
  local out=$1
  install -D bazel-bin/libtarn.so.0 "$out/lib/libtarn.so.0"
  install -D -t "$out/bin" bazel-bin/cli/tarn bazel-bin/examples/{ocr,hot_swap}
  install -D -m 644 -t "$out/include/tarn" include/tarn/pipeline.h
  install -D -m 644 -t "$out/share/tarn" configs/* LICENSE
  ln -sf libtarn.so.0 "$out/lib/libtarn.so"
}

# Real files only. The models lie beside the config, so nothing needs setting. The other machine
# brings the C and C++ runtimes, zlib, OpenBLAS and NVIDIA's libraries.
lay_out_bundle() {
  local out=$1 limit_mib=45 size
  rm -rf "$out"
  install -D -t "$out/lib" bazel-bin/libtarn.so.0
  ldd bazel-bin/libtarn.so.0 | awk '$1 ~ /^lib(exif|jansson|jpeg|nettle|protobuf-c|spng|yaml)/ {print $3}' |
    xargs cp --dereference --target-directory "$out/lib"
  install -D -t "$out/bin" bazel-bin/cli/tarn bazel-bin/examples/{ocr,hot_swap} bazel-bin/tests/tarn_tests
  install -t "$out" tools/bundle/*
  install -D -m 644 -t "$out/configs" configs/*
  install -D -m 644 -t "$out/python/bench" bench/*.py
  install -D -m 644 -t "$out/tests/python" tests/python/*.py
  rm "$out/tests/python/test_newer_model.py" # Its model would nearly double the bundle.
  install -D -m 644 -t "$out/tools" tools/fetch_models.py
  cp --recursive --dereference "$TARN_MODELS/ppocr-v4" "$out/configs"
  cp --recursive tests/data "$out/tests"
  cp LICENSE "$out"
  size=$(du --summarize --block-size=1M "$out" | cut -f1)
  ((size < limit_mib)) || fail "the bundle is $size MiB, and must stay under $limit_mib"
  say "$out is ready ($size MiB). Copy it to a GPU machine, and run its check and bench there."
}
