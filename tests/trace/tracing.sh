# shellcheck shell=bash disable=SC2154  # scratch.sh sets `source` and `build`.
# What the tests of `strain trace` share. Follows scratch.sh.

needs_engine torch
python=$(python_of torch)

# blames SCRIPT: the one finding names the line that ends in "# cause". Leaves `output`.
blames() {
  local line
  line=$(grep -n '# cause$' "$1" | cut -d : -f 1)
  expect 1 "" strain trace -- "$python" "$1"
  [[ $(grep '^cause:' <<<"$output") =~ ^cause:\ +[^\ ]*${1##*/}:$line:\ [^$'\n']*$ ]] ||
    fail "$1: line $line is not the one cause"
  [[ $output != *"the tracer failed"* ]] || fail "$1: the tracer failed"
}

# is_unchanged COMMAND...: tracing changes neither what it prints nor its status.
is_unchanged() {
  local plain=0 traced=0
  "$@" >plain.out 2>plain.err || plain=$?
  strain trace -- "$@" >traced.out 2>traced.err || traced=$?
  cat traced.err
  [[ -s plain.out ]] || fail "$* prints nothing: $(cat plain.err)"
  diff plain.out traced.out || fail "the output of $* differs"
  [[ $plain == "$traced" ]] || fail "the status of $* is $traced, and not $plain"
  ! grep -q 'strain trace' traced.err || fail "$* has a finding"
}

needs_debians_torch() {
  /usr/bin/python3 -c 'import torch' || {
    echo "Skipped: python3-torch is not installed"
    exit 77
  }
}
