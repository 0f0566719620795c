# shellcheck shell=bash

# cpu_has NAME: whether the processor is or has that, as `uname -m` or /proc/cpuinfo names it. Under
# `ci/test --cpu avx2`, which sets STRAIN_CPU, it has nothing wider.
cpu_has() {
  case ${STRAIN_CPU:-}:$1 in
    avx2:avx512* | avx2:amx* | default:avx* | default:amx*) return 1 ;;
  esac
  [[ $(uname -m) == "$1" ]] || grep -qw "$1" /proc/cpuinfo
}
