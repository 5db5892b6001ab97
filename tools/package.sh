# shellcheck shell=bash
# shellcheck disable=SC2016,SC2154  # $ORIGIN is for the loader; tools/setup.sh sets the variables.
# Writes the archive and the wheel. Both carry the libraries that Tarn needs, except NVIDIA's.

# The paths of the libraries that these files load, less Tarn and those that every Linux has.
libraries_of() {
  ldd "$@" | sed -n 's/^\t.* => \(.*\) (0x.*/\1/p' |
    grep -Ev '/lib(tarn|c|m|dl|rt|pthread|gcc_s|stdc\+\+|z)\.so[.0-9]*$' | sort -u
}

# The Debian package that a library came in, installed or unpacked, and its source's name and version.
origin_of() {
  local file owner
  file=$(basename "$(realpath "$1")")
  if [[ $1 == "$prefix"/* ]]; then
    grep --fixed-strings "/$file"$'\t' "$prefix/origins" | tail -1 | cut -f2
  else
    owner=$(dpkg-query --search "*/$file" | sed -n '1s/: .*//p') &&
      dpkg-query --show --showformat "$origin_format" "$owner"
  fi
}

# Copies a library's licence, and lists the source that it was built from.
credit_library() {
  local library=$1 folder=$2 origin original copyright
  origin=$(origin_of "$library") || fail "$library is from no Debian package, so its licence is unknown"
  copyright=$folder/${origin% *}.copyright
  # An unpacked package's folder may be a link to that of an installed one.
  original=$(realpath -m "$prefix/usr/share/doc/${origin% *}/copyright")
  [[ -e $original ]] || original=${original#"$(realpath -m "$prefix")"}
  install -m 644 "$original" "$copyright"
  sed -n 's|.*\(/usr/share/common-licenses/[-A-Za-z0-9.]*[A-Za-z0-9]\).*|\1|p' "$copyright" |
    sort -u | xargs -r install -m 644 -t "$folder"
  printf '%s\tapt-get source %s\n' "${library##*/}" "${origin#* }" >>"$folder/README"
}

# Takes a tree, OpenBLAS's path or '' to leave it out, and the names of programs in the tree's bin.
# Puts their libraries and Tarn's in lib/tarn, under names of their own, so that they never stand in
# for the machine's other copies. OpenBLAS keeps its file's name, by which Tarn opens it.
carry_libraries() {
  local out=$1 blas=$2 programs=("${@:3}") library name renames=()
  local folder=$out/lib/tarn credits=$out/share/doc/tarn/third-party
  programs=("${programs[@]/#/$out/bin/}")
  install -D -m 644 tools/package/third-party.txt "$credits/README"
  while read -r library; do
    name=${library##*/}
    renames+=(--replace-needed "$name" "${name/.so/-tarn.so}")
    [[ $library == "$blas" ]] || name=${name/.so/-tarn.so}
    install -D "$library" "$folder/$name"
    patchelf --set-soname "${renames[-1]}" "$folder/$name"
    credit_library "$library" "$credits"
  done < <(printf '%s' "${blas:+$blas$'\n'}" && libraries_of ${blas:+"$blas"} bazel-bin/libtarn.so.0 "${programs[@]}")
  relink '$ORIGIN' "$folder"/*
  relink '$ORIGIN/tarn' "$(realpath "$out/lib/libtarn.so.0")"
  for name in "${programs[@]}"; do relink '$ORIGIN/../lib:$ORIGIN/../lib/tarn' "$name"; done
}

# Applies the caller's `renames` and a search path. patchelf is sure of only one kind of edit a run.
relink() {
  patchelf "${renames[@]}" "${@:2}"
  patchelf --set-rpath "$1" "${@:2}"
}

# The package's folder is a small prefix, taken from a tree like the archive's. It has no programs.
write_wheel() {
  local tree=$1 work=$2 dist=$3 package=$2/tarn about tag
  about=$work/tarn-$(tarn_version).dist-info
  tag=py3-none-manylinux_$(getconf GNU_LIBC_VERSION | sed 's/.* //; s/\./_/')_$(uname -m)
  mkdir -p "$package"
  (cd python && copy_sources tarn "$work")
  (cd "$tree" && cp --recursive --dereference --parents lib/libtarn.so.0 lib/tarn share "$package")
  # pip installs NVIDIA's libraries beside the package: for CUDA 13 most in one folder, else each in its own.
  patchelf --set-rpath "\$ORIGIN/tarn$(printf ':$ORIGIN/../../nvidia/%s/lib' cu13 cublas cudnn nvjpeg)" \
    "$package/lib/libtarn.so.0"
  install -D -m 644 -t "$package/bin" tools/fetch_models.py
  fill_template METADATA "$about"
  cp LICENSE "$about"
  printf '%s\n' 'Wheel-Version: 1.0' 'Generator: tarn' 'Root-Is-Purelib: false' "Tag: $tag" >"$about/WHEEL"
  printf '%s\n' '[console_scripts]' 'tarn-fetch-models = tarn.bin.fetch_models:main' >"$about/entry_points.txt"
  python3 -m wheel pack --dest-dir "$dist" "$work" >/dev/null
}

write_packages() {
  local dist=$1 work=$PWD/$1/work name blas
  blas=$(realpath -s "$(gcc -print-file-name=libopenblas.so.0)")
  name=tarn-$(tarn_version)-linux-$(uname -m)
  rm -rf "$dist"
  lay_out_install "$work/$name"
  carry_libraries "$work/$name" "$blas" tarn tarn-server
  tar --create --gzip --sort=name --owner=0 --group=0 --numeric-owner --file "$dist/$name.tar.gz" \
    --directory "$work" "$name"
  lay_out_install "$work/library"
  carry_libraries "$work/library" "$blas"
  write_wheel "$work/library" "$work/wheel" "$dist"
  rm -r "$work"
  say "Wrote" "$dist"/*
}
