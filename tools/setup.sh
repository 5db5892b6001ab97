# shellcheck shell=bash
# Installs what is missing, and says so. Only system packages go outside the user's cache, and only
# where the user may install them.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/tarn
prefix=$cache/packages
bazel_version=$(cat .bazelversion)
bazel_options=()
# shellcheck disable=SC2016  # These are dpkg's variables.
origin_format='${Package} ${source:Package}=${source:Version}'
export TARN_MODELS=${TARN_MODELS:-$cache/models}

say() {
  printf '\n==> %s\n' "$*" >&2
}

fail() {
  printf 'dev: %s\n' "$*" >&2
  exit 1
}

use_private_packages() {
  [[ -d $prefix/usr && -z ${TARN_PREFIX:-} ]] || return 0
  local libraries
  libraries=$prefix/usr/lib/$(uname -m)-linux-gnu
  libraries=$libraries:$libraries/openblas-pthread:$prefix/usr/lib
  export TARN_PREFIX=$prefix/usr
  export PATH=$PATH:$prefix/usr/bin
  export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$libraries
  export LIBRARY_PATH=${LIBRARY_PATH:+$LIBRARY_PATH:}$libraries
  export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$prefix/usr/lib/python3/dist-packages
  bazel_options+=("--action_env=PATH=/usr/bin:/bin:$prefix/usr/bin" "--action_env=LD_LIBRARY_PATH=$libraries")
}

has_package() {
  [[ -e $prefix/unpacked/$1 || $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

# Keeps its lists and downloads in the cache, so that any user may run it.
private_apt() {
  mkdir -p "$cache/apt/lists/partial" "$cache/apt/archives/partial"
  apt-get -qq -o "Dir::State::Lists=$cache/apt/lists" -o "Dir::Cache=$cache/apt" -o Debug::NoLocking=1 "$@"
}

# For a user who cannot install packages: the same ones, unpacked in the cache.
unpack_packages() {
  local archive name
  [[ " $* " != *" g++ "* ]] || fail "there is no C++ compiler; ask an administrator to install g++"
  say "Unpacking $* in $prefix, since you cannot install packages"
  mkdir -p "$prefix/unpacked"
  private_apt update
  private_apt install --yes --download-only --no-install-recommends "$@"
  for archive in "$cache"/apt/archives/*.deb; do
    # Each file's package and source, for crediting the libraries that ./dev package carries.
    dpkg-deb --vextract "$archive" "$prefix" |
      sed "s|\$|\t$(dpkg-deb --show --showformat "$origin_format" "$archive")|" >>"$prefix/origins"
    rm "$archive"
  done
  # A link may point at a library that was installed already, and so was not unpacked here.
  find "$prefix/usr/lib" -xtype l -name '*.so' -print0 | while IFS= read -rd '' name; do
    ln -sf "$(realpath -m "$name" | sed "s|^$prefix||")" "$name"
  done
  for name in "$@"; do touch "$prefix/unpacked/$name"; done
  use_private_packages
  [[ " $* " != *" graphviz "* ]] || dot -c # It lists its plugins, as installing it would have.
}

need_packages() {
  local name missing=() as_root=()
  if ! command -v apt-get >/dev/null; then
    say "This is not Debian or Ubuntu, so install your system's form of: $*"
    return
  fi
  for name in "$@"; do has_package "$name" || missing+=("$name"); done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    if ! sudo -n true 2>/dev/null && ! { [[ -t 0 && " $(id -nG) " =~ \ (sudo|admin)\  ]] && sudo -v; }; then
      unpack_packages "${missing[@]}"
      return
    fi
    as_root=(sudo)
  fi
  say "Installing system packages: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${missing[@]}" >&2
}

conda_client() {
  command -v micromamba || command -v mamba || command -v conda
}

from_conda_forge() {
  "$(conda_client)" create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}" >&2
}

# Puts one of Bazel's tools in $cache/tools/NAME/bin: from conda-forge where there is a client for
# it, else from the tool's own releases.
install_tool() {
  local name=$1 version=$2 release=$3 folder=$cache/tools/$1
  [[ ! -x $folder/bin/$name ]] || return 0
  say "Installing $name $version in $folder"
  rm -rf "$folder"
  if conda_client >/dev/null; then
    from_conda_forge "$folder" "$name=$version"
    return
  fi
  need_packages curl ca-certificates
  mkdir -p "$folder/bin"
  curl --fail --location --progress-bar --output "$folder/download" "$release" ||
    fail "cannot download $name; put version $version on your PATH"
  install "$folder/download" "$folder/bin/$name"
  rm "$folder/download"
}

# Other major versions need more of the rule sets than bazel/shims stands in for.
need_bazel() {
  local machine
  for bazel in bazel bazelisk; do
    [[ ! $("$bazel" --version 2>/dev/null) =~ ^bazel\ 7\. ]] || return 0
  done
  machine=$(uname -m | sed s/aarch64/arm64/)
  install_tool bazel "$bazel_version" \
    "https://github.com/bazelbuild/bazel/releases/download/$bazel_version/bazel-$bazel_version-linux-$machine"
  bazel=$cache/tools/bazel/bin/bazel
}

run_bazel() {
  # conda-forge's Bazel works only with the Java and the helpers that are installed beside it.
  local beside environment=() startup=("--output_user_root=$cache/bazel")
  beside=$(realpath -m "$(command -v "$bazel")/../..")
  if [[ -x $beside/lib/jvm/bin/java && -d $beside/share/bazel/install ]]; then
    environment=("JAVA_HOME=$beside/lib/jvm")
    startup+=("--install_base=$(echo "$beside"/share/bazel/install/*/)")
  fi
  env "${environment[@]}" "$bazel" "${startup[@]}" "$1" "${bazel_options[@]}" --show_result=0 "${@:2}" >&2
}

# What Tarn opens at first need. Since Ubuntu 24.04 and Debian 13 libvips's package has another name,
# and libheif's decoders for HEIC and AVIF are packages of their own.
need_optional_libraries() {
  local libc vips=(libvips42)
  libc=$(getconf GNU_LIBC_VERSION | cut -d. -f2) # Those releases are the first with glibc 2.39.
  ((libc < 39)) || vips=(libvips42t64 libheif-plugin-libde265 libheif-plugin-dav1d)
  need_packages libfribidi0 "${vips[@]}"
}

need_build_tools() {
  need_packages g++ python3 libavformat-dev libexif-dev libjansson-dev libjpeg-dev \
    libmicrohttpd-dev libnghttp2-dev libopenblas-dev libprotobuf-c-dev libspng-dev libstb-dev \
    libswscale-dev libyaml-dev nettle-dev protobuf-c-compiler zlib1g-dev
  need_optional_libraries
  need_bazel
  if [[ ${TARN_CUDA:-} == off ]] || ! { command -v nvcc >/dev/null || [[ -x ${CUDA_HOME:-/usr/local/cuda}/bin/nvcc ]]; }; then
    say "No CUDA toolkit is in use, so this build is for the CPU only"
  fi
}

# Debian has it only with the server, which installing would start.
need_promtool() {
  local folder=$cache/tools/promtool
  PATH=$PATH:$folder/usr/bin
  command -v promtool >/dev/null && return
  say "Unpacking promtool in $folder"
  mkdir -p "$folder"
  (cd "$folder" && private_apt update && private_apt download prometheus &&
    dpkg-deb --fsys-tarfile prometheus_*.deb | tar --extract ./usr/bin/promtool && rm prometheus_*.deb)
}

need_pip() {
  python3 -m pip --version >/dev/null 2>&1 || need_packages python3-pip
}

# Installs tools/requirements/NAME.txt in a folder of its own, and puts that on the path.
need_python() {
  local list=tools/requirements/$1.txt folder
  folder=$cache/python/$1-$({ cat "$list" && python3 --version; } | sha256sum | cut -c1-12)
  if [[ ! -d $folder ]]; then
    need_pip
    say "Installing the Python packages of $list in $folder"
    rm -rf "$folder.partial"
    PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --no-warn-conflicts --no-compile \
      --target "$folder.partial" --requirement "$list" >&2
    mv "$folder.partial" "$folder"
  fi
  export PYTHONPATH=$folder${PYTHONPATH:+:$PYTHONPATH}
}

need_models() {
  need_pip
  python3 tools/fetch_models.py "$1"
}

use_private_packages
