# shellcheck shell=bash
# shellcheck disable=SC2154  # tools/setup.sh sets cache and bazel.

buildifier_version=8.5.1

files_named() {
  git ls-files --cached --others --exclude-standard -- "$@" | while read -r file; do
    [[ ! -e $file ]] || echo "$file"
  done
}

need_buildifier() {
  command -v buildifier >/dev/null && return
  install_tool buildifier "$buildifier_version" \
    "https://github.com/bazelbuild/buildtools/releases/download/v$buildifier_version/buildifier-linux-$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')"
  PATH=$PATH:$cache/tools/buildifier/bin
}

# Parses the kernels, and the C that calls CUDA, with the oldest toolkit that Tarn supports. It
# takes the C compiler's flags, less the newer toolkit's headers.
check_oldest_cuda() {
  local version=12.4 arch=${HOSTTYPE/aarch64/sbsa} folder include
  folder=$cache/tools/cuda-$version
  include=$folder/targets/$arch-linux/include
  if [[ ! -x $folder/bin/nvcc ]] && ! conda_client >/dev/null; then
    say "There is no conda client to install CUDA $version, so the check against it did not run"
    return
  fi
  say "Checking against CUDA $version"
  # Only the compiler and the headers, without the gigabytes of libraries that they depend on.
  [[ -x $folder/bin/nvcc ]] || from_conda_forge "$folder" --no-deps {libcublas-dev,cuda-{nvtx-dev,nvvm-impl,{nvcc,nvvm,crt}-tools}}"=$version" \
    cuda-{{nvcc,crt,cudart}-dev,cccl}"_linux-${HOSTTYPE#x86_}=$version"
  files_named 'kernels/*.cu' | xargs -P "$(nproc)" -n 1 "$folder/bin/nvcc" -I. -I"$include" -std=c++17 -Werror=all-warnings \
    -arch=compute_90a -fdevice-syntax-only -ptx -o /dev/null
  { files_named '*/cuda/*.c' && git grep -l TARN_HAS_CUDA -- '*.c'; } |
    xargs -P "$(nproc)" -n 8 gcc -std=c11 -fsyntax-only -Werror -isystem "$include" "$@"
}

# Sets c_flags to what the C sources need, and cuda_headers to the toolkit's folder, if there is one.
# Bazel's links get names of their own, since a build beside this one may move bazel-bin.
find_headers() {
  local external name libraries=(openblas gtest exif ffmpeg jansson jpeg microhttpd nettle nghttp2 protobuf_c spng stb yaml zlib)
  run_bazel build --symlink_prefix=bazel-lint- //engine/onnx:schema //server:schema @cuda//:headers "${libraries[@]/#/@}"
  external=$(readlink -f bazel-lint-out)/../../../external
  c_flags=(-I. -Iinclude -isystem bazel-lint-bin -isystem "$external/cuda/cudnn" -D_GNU_SOURCE -fopenmp-simd)
  for name in "${libraries[@]}"; do c_flags+=(-isystem "$external/$name/include"); done
  cuda_headers=
  if [[ -e $external/cuda/include/cuda.h ]]; then
    cuda_headers=$external/cuda/include
    c_flags+=(-DTARN_HAS_CUDA)
  fi
}

need_tidy() {
  need_build_tools
  need_packages git clang-tidy libgtest-dev
  find_headers
}

# nvcc, with warnings as errors, is the lint for .cu files: clang-tidy cannot parse current CUDA.
run_tidy() {
  local tidy=(clang-tidy --quiet) sources=('*.c') flags=("${c_flags[@]}")
  [[ ${1:-} != --quick ]] || tidy+=('--checks=-clang-analyzer-*')
  if [[ -n $cuda_headers ]]; then flags+=(-isystem "$cuda_headers"); else sources+=(':!*/cuda/*'); fi
  say "Running clang-tidy"
  files_named "${sources[@]}" | xargs -P "$(nproc)" -I {} "${tidy[@]}" {} -- -std=c11 "${flags[@]}" 2>&1 |
    sed '/warnings\? generated/d'
  files_named '*.cc' | xargs -P "$(nproc)" -I {} "${tidy[@]}" {} -- -std=c++17 "${flags[@]}" 2>&1 |
    sed '/warnings\? generated/d'
}

command_tidy() {
  need_tidy
  run_tidy "$@"
}

command_lint() {
  local c_files=('*.c' '*.h' '*.cc' '*.cu' '*.cuh') bazel_files=('*BUILD' WORKSPACE MODULE.bazel '*.bzl')
  need_tidy
  need_packages clang-format shellcheck
  need_buildifier
  need_python lint
  if [[ ${1:-} == --fix ]]; then
    files_named "${c_files[@]}" | xargs clang-format -i
    files_named "${bazel_files[@]}" | xargs buildifier
    python3 -m ruff check --quiet --fix-only
    python3 -m ruff format --quiet
  fi
  say "Checking formats, shell and Python"
  files_named "${c_files[@]}" | xargs clang-format --dry-run --Werror
  files_named "${bazel_files[@]}" | xargs buildifier -mode=check -lint=warn -warnings=-native-cc-info,-native-cc-library,-native-cc-binary,-native-cc-test,-native-cc-toolchain,-native-cc-toolchain-suite,-native-py
  files_named dev .ci/run '*.sh' 'tools/bundle/*' | xargs shellcheck --external-sources
  python3 -m ruff format --check
  python3 -m ruff check
  python3 -m mypy
  [[ -z $cuda_headers ]] || check_oldest_cuda "${c_flags[@]}"
  [[ ${1:-} == --no-tidy ]] || run_tidy "$@"
}
