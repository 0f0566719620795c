# shellcheck shell=bash disable=SC2034  # The scripts that source this use its variables.
# Starts a test of the command in an empty folder. Its script's arguments are NAME SOURCE BUILD.
set -euo pipefail
name=$1 source=$2 build=$3
# shellcheck source=tests/expect.sh
source "$source/tests/expect.sh"

PATH=$build/bin:$PATH
faulty=$build/tests/fuzz/faulty
known=$source/repro/known-bugs
scratch=$(mktemp -d)
trap 'jobs -p | xargs -r kill -KILL 2>/dev/null || true; rm -rf "$scratch"' EXIT
cd "$scratch" || exit 1

# Writes p.strain, whose line 3 applies the op to a vector.
program_of() { printf 'strain 1\nx = tensor shape=[2] values=[1,2]\ny = %s x\n' "$1" >p.strain; }

# Inductor's precompiled header takes seconds to make, so the tests share it.
export STRAIN_SCRATCH=$build/scratch

# Prints the interpreter that ci/engines has installed for an engine in Python, if it has.
python_of() { compgen -G "$build/engines/${1%@*}@*/bin/python" | tail -n 1 || true; }

# needs_engine NAME...: skips the test unless each is built. A bare name stands for any version.
needs_engine() {
  local engine
  for engine; do
    compgen -G "$build/libexec/strain/programs-${engine}[@-]*" >/dev/null && continue
    [[ -e $source/fuzz/python/strain/engines/${engine%@*}.py && $(python_of "$engine") ]] && continue
    echo "Skipped: $engine is not built."
    exit 77
  done
}

# eventually COMMAND...: waits until the command succeeds. The test's time limit is the only bound.
eventually() { until "$@" >/dev/null 2>&1; do sleep 0.2; done; }

# Starts a campaign in out/ that runs until it is stopped. Leaves its process in `campaign`.
start_campaign() {
  strain fuzz --time 100000 --seed 1 --out out "$@" >stdout 2>stderr &
  campaign=$!
}

# wait_until FILTER: waits until the jq filter is true of the campaign's summary.
wait_until() {
  until jq --exit-status "$1" out/summary.json >/dev/null 2>&1; do
    kill -0 "$campaign" || fail "the campaign ended: $(cat stderr)"
    sleep 0.2
  done
}

# stop_when FILTER STATUS: interrupts the campaign then.
stop_when() {
  wait_until "$1"
  kill -INT "$campaign"
  local status=0
  wait "$campaign" || status=$?
  cat stderr stdout
  [[ $status == "$2" ]] || fail "the campaign ended with status $status"
}

# A campaign in out/ that passes. A short --time would not do: on a busy machine nothing runs in it.
clean_campaign() {
  rm -f out/summary.json
  start_campaign "$@"
  stop_when '.programs > 100' 0
}

# Each finding's own `replay:` command gives its title again.
findings_replay() {
  local report
  for report in out/findings/*/finding.txt; do
    expect 1 "$(head -n 1 "$report")" bash -c "$(sed -n 's/^  replay: *//p' "$report") $*"
  done
}
