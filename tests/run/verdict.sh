# shellcheck shell=bash disable=SC2034  # The scripts that source this use its variables.
# Starts a test of the thread checker. Its script's arguments are NAME SOURCE BUILD.
# shellcheck source=tests/fuzz/scratch.sh
source "$2/tests/fuzz/scratch.sh"

subjects=$build/tests/run

# verdict STATUS ARGUMENT...: `strain run` exits with STATUS. Leaves its JSON in run.json.
verdict() {
  local status=0
  strain run --json "${@:2}" >run.json || status=$?
  [[ $status == "$1" ]] || fail "status $status from: strain run ${*:2}"
}

line_of() { grep -hnF "// $1." "$source"/tests/run/*.cc | cut -d: -f1; }

# found KIND COMMENT...: the one finding is of that kind, and its stacks name the commented lines.
found() {
  local lines="" comment
  for comment in "${@:2}"; do lines+=${lines:+,}$(line_of "$comment"); done
  holds run.json "[.findings[] | [.kind, [.stacks[].own.line]]] == [[\"$1\", [$lines]]]"
}
