# shellcheck shell=bash
# shellcheck disable=SC2016  # $ORIGIN is for the loader, and ${Version} for dpkg-query.
# Writes the archive and the wheel. Both carry the libraries that Tarn needs, except NVIDIA's.

# Copies a library's licence from its Debian package, and lists the source that it was built from.
credit_library() {
  local library=$1 folder=$2 package
  package=$(dpkg-query --search "*/$(basename "$(realpath "$library")")" | sed -n '1s/:.*//p') ||
    fail "$library is from no installed Debian package, so its licence is unknown"
  install -D -m 644 "/usr/share/doc/$package/copyright" "$folder/$package.copyright"
  sed -n 's|.*\(/usr/share/common-licenses/[-A-Za-z0-9.]*[A-Za-z0-9]\).*|\1|p' "$folder/$package.copyright" |
    sort -u | xargs -r install -m 644 -t "$folder"
  dpkg-query --show --showformat "${library##*/}"'\tapt-get source ${source:Package}=${source:Version}\n' \
    "$package" >>"$folder/README"
}

# Puts them in lib/tarn under names of their own, so that they never stand in for a program's other
# copies. OpenBLAS keeps its file's name, by which Tarn opens it.
carry_libraries() {
  local out=$1 folder=$1/lib/tarn credits=$1/share/doc/tarn/third-party blas library name renames=()
  blas=$(realpath -s "$(gcc -print-file-name=libopenblas.so.0)")
  install -D -m 644 tools/package/third-party.txt "$credits/README"
  while read -r library; do
    name=${library##*/}
    renames+=(--replace-needed "$name" "${name/.so/-tarn.so}")
    [[ $library == "$blas" ]] || name=${name/.so/-tarn.so}
    install -D "$library" "$folder/$name"
    patchelf --set-soname "${renames[-1]}" "$folder/$name"
    credit_library "$library" "$credits"
  done < <(echo "$blas" && libraries_of "$blas" bazel-bin/libtarn.so.0 bazel-bin/cli/tarn)
  relink '$ORIGIN' "$folder"/*
  relink '$ORIGIN/tarn' "$out/lib/libtarn.so.$(tarn_version)"
  relink '$ORIGIN/../lib:$ORIGIN/../lib/tarn' "$out/bin/tarn"
}

# Applies the caller's `renames` and a search path. patchelf is sure of only one kind of edit a run.
relink() {
  patchelf "${renames[@]}" "${@:2}"
  patchelf --set-rpath "$1" "${@:2}"
}

# The package's folder is a small prefix, taken from the archive's tree.
write_wheel() {
  local tree=$1 work=$2 dist=$3 package=$2/tarn about tag
  about=$work/tarn-$(tarn_version).dist-info
  tag=py3-none-manylinux_$(getconf GNU_LIBC_VERSION | sed 's/.* //; s/\./_/')_$(uname -m)
  mkdir -p "$package"
  (cd python && copy_sources tarn "$work")
  (cd "$tree" && cp --recursive --dereference --parents lib/libtarn.so.0 lib/tarn share "$package")
  install -D -m 644 -t "$package/bin" tools/fetch_models.py
  fill_template METADATA "$about"
  cp LICENSE "$about"
  printf '%s\n' 'Wheel-Version: 1.0' 'Generator: tarn' 'Root-Is-Purelib: false' "Tag: $tag" >"$about/WHEEL"
  printf '%s\n' '[console_scripts]' 'tarn-fetch-models = tarn.bin.fetch_models:main' >"$about/entry_points.txt"
  python3 -m wheel pack --dest-dir "$dist" "$work" >/dev/null
}

write_packages() {
  local dist=$1 work=$PWD/$1/work name
  name=tarn-$(tarn_version)-linux-$(uname -m)
  rm -rf "$dist"
  lay_out_install "$work/$name"
  carry_libraries "$work/$name"
  tar --create --gzip --sort=name --owner=0 --group=0 --numeric-owner --file "$dist/$name.tar.gz" \
    --directory "$work" "$name"
  write_wheel "$work/$name" "$work/wheel" "$dist"
  rm -r "$work"
  say "Wrote" "$dist"/*
}
