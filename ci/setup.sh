# shellcheck shell=bash
# Sourced by the entry scripts: installs packages, finds the LLVM tools and configures build/.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build

build_packages=(clang-19 libclang-rt-19-dev lld-19 llvm-19 g++ cmake ninja-build ccache patch
  libfmt-dev libcli11-dev nlohmann-json3-dev libdlpack-dev libgtest-dev libgmock-dev
  libeigen3-dev libbenchmark-dev zlib1g-dev dpkg-dev)

fail() {
  echo "$(basename "$0"): $*" >&2
  exit 2
}

# Installs those of the named Debian packages that are missing. Without apt, it lists them.
need_packages() {
  if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    echo "No apt here. This step needs the equivalents of these Debian packages: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "no sudo here; as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}" >&2
  {
    "${as_root[@]}" apt-get update -qq &&
      "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}"
  } >&2 || fail "could not install ${missing[*]}"
}

# llvm_tool NAME [VERSION]: prints the path of that version, by default 19, or else of the unversioned tool.
llvm_tool() {
  command -v "$1-${2:-19}" || command -v "$1" || fail "$1 is not installed"
}

# Configures build/ when it is new, or when packages have changed since, so that it sees new engines.
# A precompiled header holds its own path, so ccache cannot share what uses one with a copy of the
# source, such as that of ci/faults. STRAIN_PRECOMPILE=OFF turns them off in build/ for good.
configure() {
  need_packages "${build_packages[@]}"
  local stamp=$build/configured precompile=${STRAIN_PRECOMPILE:-}
  if [[ $precompile ]] && ! grep -qs "^STRAIN_PRECOMPILE:.*=$precompile$" "$build/CMakeCache.txt"; then
    rm -f "$stamp"
  fi
  if [[ -e $stamp && ! /var/lib/dpkg/status -nt $stamp && ! $root/CMakePresets.json -nt $stamp ]]; then
    return
  fi
  local compiler launcher=
  compiler=$(llvm_tool clang++)
  # With a base directory, ccache shares its results between checkouts. Its depend mode spares a miss
  # a run of the preprocessor, and it takes precompiled headers only if it may ignore __TIME__.
  if command -v ccache >/dev/null; then
    launcher="env;CCACHE_BASEDIR=$root;CCACHE_NOHASHDIR=1;CCACHE_DEPEND=1"
    launcher+=";CCACHE_SLOPPINESS=time_macros;ccache"
  fi
  cmake -S "$root" --preset default --log-level=WARNING "-DCMAKE_CXX_COMPILER=$compiler" \
    "-DCMAKE_CXX_COMPILER_LAUNCHER=$launcher" ${precompile:+"-DSTRAIN_PRECOMPILE=$precompile"} >&2 ||
    fail "CMake could not configure the build"
  touch "$stamp"
}

# Builds the named CMake targets.
build_targets() {
  cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$@" >&2 ||
    fail "the build failed"
}
