# shellcheck shell=bash
# Sourced in place of setup.sh by the scripts that install outside engines. Each engine gets a prefix
# in build/engines, where CMake looks: a link to /usr for Debian's, an environment for conda-forge's.

# shellcheck source=ci/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

engines=$build/engines
# An engine's folder has a file of pins. Each line is `VERSION apt PACKAGE` or
# `VERSION conda PACKAGE...`. One that comes in another's packages has `all from ENGINE`, or for a
# prefix under its own name, `VERSION with ENGINE@VERSION`. `all needs PACKAGE` names a package of
# Debian's that it uses as it runs.
declare -A debian_engines=() conda_engines=() comes_from=() comes_with=() runs_with=()
for pins in "$root"/fuzz/engines/*/pins; do
  pinned=$(basename "${pins%/pins}")
  while read -r version registry package; do
    case $registry in
      apt) debian_engines[$pinned@$version]=$package ;;
      conda) conda_engines[$pinned@$version]=$package ;;
      from) comes_from[$pinned]=$package ;;
      with) comes_with[$pinned@$version]=$package ;;
      needs) runs_with[$pinned]=$package ;;
      *) fail "$pins: '$registry' is none of apt, conda, from, with and needs" ;;
    esac
  done <"$pins"
done

# Prints an engine's name, with or without a version, as its prefix has it.
prefix_name() {
  local name=${1,,}
  name=${name/#torch.compile/inductor}
  local bare=${name%%@*}
  [[ $bare ]] && echo "${comes_from[$bare]:-$bare}${name#"$bare"}"
  return 0
}

# Prints the prefixes that an engine's name stands for, oldest first. With no name, prints all.
prefixes_of() {
  local known name
  name=$(prefix_name "${1:-}")
  for known in "${!debian_engines[@]}" "${!conda_engines[@]}" "${!comes_with[@]}"; do
    if [[ $# == 0 || $name == "$known" || $name == "${known%@*}" ]]; then echo "$known"; fi
  done | sort --version-sort
}

link_prefix() {
  mkdir -p "$engines"
  ln -sfnT "$2" "$engines/$1" || fail "$engines/$1 is in the way"
}

conda_program() { command -v micromamba || command -v mamba || command -v conda; }

# conda_create FOLDER PACKAGE...
conda_create() {
  rm -rf "$1"
  "$(conda_program)" create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}" >&2
}

# Installs the prefix <engine>@<version> unless it is there. Where that cannot be done, says why and
# returns 1.
install_prefix() {
  local conda prefix=$engines/$1
  if [[ ${runs_with[${1%@*}]:-} ]]; then need_packages "${runs_with[${1%@*}]}"; fi
  if [[ ${debian_engines[$1]:-} ]]; then
    [[ -e $prefix && $(realpath "$prefix") != /usr ]] && return
    need_packages "${build_packages[@]}" "${debian_engines[$1]}"
    [[ -e $prefix ]] || link_prefix "$1" /usr
    return
  fi
  [[ -e $prefix ]] && return
  if [[ ${comes_with[$1]:-} ]]; then
    install_prefix "${comes_with[$1]}" || return
    link_prefix "$1" "$(realpath "$engines/${comes_with[$1]}")"
    return
  fi
  if ! conda=$(conda_program); then
    echo "$1 comes from conda-forge, and neither micromamba nor conda is installed." >&2
    return 1
  fi
  echo "Installing $1 from conda-forge" >&2
  # The link is made last, so that CMake never sees half an environment.
  local environment=$build/conda/${1/@/-}
  local packages
  read -ra packages <<<"${conda_engines[$1]}"
  if ! conda_create "$environment" "${packages[@]}"; then
    echo "$conda could not install $1." >&2
    return 1
  fi
  link_prefix "$1" "$environment"
}

# Makes sure that some version of the engine is installed: Debian's, if it has one. A name that is no
# outside engine's is left for `strain` to judge.
need_engine() {
  local prefix name
  name=$(prefix_name "$1")
  if [[ $name != *@* ]] && compgen -G "$engines/$name@*" >/dev/null; then return; fi
  prefix=$(prefixes_of "$name" | head -n 1)
  if [[ $prefix ]]; then install_prefix "$prefix" || exit 2; fi
}

# Installs every engine that this machine can get.
install_all_engines() {
  local prefix
  for prefix in $(prefixes_of); do install_prefix "$prefix" || true; done
}

# For the kernels of tests/kernels. It stays out of PyTorch's environment, where Inductor would load
# it, and its interpreter needs none of the CUDA packages.
install_triton() {
  [[ -d $build/conda/triton/conda-meta ]] || conda_create "$build/conda/triton" --no-deps 'triton=3.6=*py313*'
}
