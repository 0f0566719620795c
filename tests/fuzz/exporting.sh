# shellcheck shell=bash
# Builds and runs an exported reproducer with the commands in its own header. Follows scratch.sh.

# shellcheck disable=SC2154  # scratch.sh sets `build`.
CXX=$(sed -n 's/^CMAKE_CXX_COMPILER:[A-Z]*=//p' "$build/CMakeCache.txt")
export CXX

commands_in() { sed -En '/^$/q; s,^(//|#) [$] ,,p' "$1"; }

# build_reproducer FILE: all its commands but the last. It reads PREFIX, and leaves the program.
build_reproducer() { bash -ec "$(commands_in "$1" | head -n -1)" || fail "$1 does not build"; }

# run_reproducer FILE [ARGUMENT...]: its last command.
run_reproducer() { bash -c "$(commands_in "$1" | tail -n 1) \"\$@\"; exit \$?" run "${@:2}"; }

# follow FILE: all its commands.
follow() { bash -ec "$(commands_in "$1")"; }

# use ENGINE: sets `engine` to the newest version that is built, with its `target` and its `PREFIX`.
use() {
  needs_engine "$1"
  target=$(compgen -G "$build/libexec/strain/programs-$1[@-]*" | sort -V | tail -n 1)
  engine=${target##*/programs-}
  engine=${engine%-*}
  export PREFIX=$build/engines/${engine/torchscript/libtorch}
}

# Writes a program for each line of standard input, in which `;` ends a line. Each starts with those
# of `tensors` that it names.
write_programs() {
  local count=100 lines tensor
  while read -r lines; do
    count=$((count + 1))
    {
      echo "strain 1"
      while read -r tensor; do
        if [[ " ${lines//[=;]/ } " == *" ${tensor%% *} "* ]]; then echo "$tensor"; fi
      done <<<"$tensors"
      echo "${lines//; /$'\n'}"
    } >"p$count.strain"
  done
}

# export_passing gtest|python all|one: reproducers for the programs here, and for the op table's own
# samples of every op that `target` has. Leaves their number in `exported`.
export_passing() {
  exported=$(find . -name '*.strain' -print0 | sort -z |
    xargs -0 "$build/tests/reproducers/export_passing" "$target" "$@")
}

# right_results_pass all|one
right_results_pass() {
  export_passing gtest "$1"
  # The command for an old xtensor has a flag of GCC's.
  if grep -q -e -fno-new-ttp-matching passing.cc; then unset CXX; fi
  expect 0 "[  PASSED  ] $exported tests" follow passing.cc
}

right_results_pass_in_python() {
  export_passing python all
  python3 -c 'import runpy, sys; [(print(path), runpy.run_path(path)) for path in sys.argv[1:]]' ./*.py
}
