# shellcheck shell=bash
# Lays out what Bazel has built.

# The library, the programs and the Python package, which finds the library by this layout.
lay_out_product() {
  local out=$1
  install -D -t "$out/lib" bazel-bin/libtarn.so.0
  install -D -t "$out/bin" bazel-bin/cli/tarn bazel-bin/server/tarn-server
  find bazel-bin/examples/ -maxdepth 1 -type f -not -name '*.*' -exec install -t "$out/bin" {} +
  rm -rf "$out/python/tarn"
  copy_sources python/tarn "$out"
}

# Copies a folder, with its path, and without what Python has cached in it.
copy_sources() {
  find "$1" -type f -not -path '*/__pycache__/*' -exec cp --parents --target-directory "$2" {} +
}

tarn_version() {
  sed -n 's/^#define PIPELINE_VERSION "\(.*\)"$/\1/p' include/tarn/pipeline.h
}

# Installs tools/package/NAME.in as FOLDER/NAME.
fill_template() {
  sed -e "s|@VERSION@|$(tarn_version)|" -e "s|@STATIC_LIBS@|$(<bazel-bin/libtarn.flags)|" \
    "tools/package/$1.in" | install -D -m 644 /dev/stdin "$2/$1"
}

# No file names the prefix, so the tree may be moved.
lay_out_install() {
  local out=$1 library
  library=libtarn.so.$(tarn_version)
  install -D bazel-bin/libtarn.so.0 "$out/lib/$library"
  ln -sf "$library" "$out/lib/libtarn.so.0"
  ln -sf libtarn.so.0 "$out/lib/libtarn.so"
  install -m 644 -t "$out/lib" bazel-bin/libtarn.a
  install -D -m 644 -t "$out/include/tarn" include/tarn/*.h
  fill_template tarn.pc "$out/lib/pkgconfig"
  fill_template tarn-config.cmake "$out/lib/cmake/tarn"
  fill_template tarn-config-version.cmake "$out/lib/cmake/tarn"
  install -D -t "$out/bin" bazel-bin/cli/tarn bazel-bin/server/tarn-server
  install tools/fetch_models.py "$out/bin/tarn-fetch-models"
  install -D -m 644 -t "$out/share/tarn" configs/*
  bazel-bin/cli/tarn schema | install -m 644 /dev/stdin "$out/share/tarn/config.schema.json"
  install -D -m 644 -t "$out/share/doc/tarn" LICENSE
  install -D -m 644 -t "$out/share/doc/tarn/deploy" server/deploy/*
}

# Real files only. The models lie beside the config, so nothing needs setting. The other machine
# brings the C and C++ runtimes, zlib, OpenBLAS and NVIDIA's libraries. After the folder come the
# models to take: folders or files of the model folder.
lay_out_bundle() {
  local out=$1 model
  rm -rf "$out"
  lay_out_product "$out"
  install -D -t "$out/bin" bazel-bin/tests/tarn_tests bazel-bin/bench/load/load bazel-bin/bench/serving/clients
  strip "$out"/bin/*
  carry_libraries "$out" '' tarn tarn-server tarn_tests load clients
  gzip --best "$out/bin/tarn_tests" # The scripts that need it unpack it.
  install -t "$out" tools/bundle/*
  install -D -m 644 -t "$out/configs" configs/*
  copy_sources bench "$out/python"
  copy_sources tests/python "$out"
  rm -f "$out/tests/python/test_schema.py"   # It needs the docs, and no GPU.
  install -D -m 644 -t "$out/tools" tools/*.py
  for model in ppocr-v4/cls.onnx "${@:2}"; do # Every OCR config uses that classifier.
    [[ -e $TARN_MODELS/$model ]] || fail "there is no '$model' in $TARN_MODELS"
    mkdir -p "$out/configs/$(dirname "$model")"
    cp --recursive --dereference --no-target-directory "$TARN_MODELS/$model" "$out/configs/$model"
  done
  cp --recursive tests/data "$out/tests"
  cp LICENSE "$out"
  say "$out is ready ($(du -sm "$out" | cut -f1) MiB). Copy it to a GPU machine, and run its check and bench there."
}
