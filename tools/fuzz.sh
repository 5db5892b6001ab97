# shellcheck shell=bash
# shellcheck disable=SC2154  # tools/setup.sh sets cache, and dev sets caller_folder.
# The libFuzzer targets of tests/fuzz. Their corpora and findings stay in the cache.

fuzz_targets=(config model image small http grpc pbtxt)

# With a Bazel server of its own, since a change of compiler would empty the usual one.
build_fuzz_targets() {
  local cache=$cache/fuzz
  mkdir -p "$cache"
  run_bazel build --config=fuzz --symlink_prefix="$cache/built-" "${@/#///tests/fuzz:}"
}

write_seeds() {
  if [[ -e tests/fuzz/server/$1.c ]]; then
    need_python server
    PYTHONPATH=.:tests/server:$PYTHONPATH python3 tests/fuzz/server/seeds.py "$cache/fuzz" "$1"
  else
    PYTHONPATH=.:tests/python:$PYTHONPATH python3 tests/fuzz/seeds.py "$cache/fuzz" "$1"
  fi
}

# Takes a target's name, then libFuzzer's arguments. Allocations past 64 MiB fail, as on a small
# machine, so that the largest images cost no time.
run_fuzz_target() {
  local program=$cache/fuzz/built-bin/tests/fuzz/$1 home=$cache/fuzz/$1
  mkdir -p "$home/corpus" "$home/findings"
  (
    cd "$home/workshop" &&
      ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=64:handle_abort=1 \
        UBSAN_OPTIONS=print_stacktrace=1 TARN_THREADS=1 OPENBLAS_NUM_THREADS=1 TARN_BUDGET=12MiB \
        "$program" -dict="$home/dictionary" -artifact_prefix="$home/findings/" -max_len=4096 \
        -mutate_depth=3 -timeout=30 -malloc_limit_mb=1000000 -print_final_stats=1 "${@:2}"
  )
}

command_fuzz() {
  local name names=("${fuzz_targets[@]}")
  if [[ ${1:-} =~ ^[a-z] ]]; then
    [[ " ${fuzz_targets[*]} " == *" $1 "* ]] || fail "the fuzz targets are: ${fuzz_targets[*]}"
    names=("$1")
    shift
  fi
  local seconds=${1:-600} finding
  finding=$(cd "$caller_folder" && realpath --quiet --canonicalize-existing -- "$seconds") || true
  [[ -n $finding || $seconds =~ ^[1-9][0-9]*$ ]] || fail "'$seconds' is neither seconds nor a file"
  command_build
  need_packages clang libclang-rt-dev llvm
  need_python test
  build_fuzz_targets "${names[@]}"
  for name in "${names[@]}"; do
    write_seeds "$name"
    if [[ -n $finding ]]; then
      TARN_FUZZ_MESSAGES=1 run_fuzz_target "$name" "$finding"
    else
      say "Fuzzing $name for $seconds seconds"
      run_fuzz_target "$name" -max_total_time="$seconds" "$cache/fuzz/$name"/{corpus,seeds}
    fi
  done
}
