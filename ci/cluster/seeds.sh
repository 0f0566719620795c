# shellcheck shell=bash disable=SC2154  # ci/setup.sh sets `root`.
# Sourced by ci/oss-fuzz: makes the seed corpus of a fuzz target.

seed_programs=("$root"/repro/{*,findings/*}/*.strain)

# save_seed FOLDER [FIRST LINE]: saves standard input as a seed, under its hash as libFuzzer would.
save_seed() {
  { printf '%s' "${2:+$2$'\n'}" && cat; } >"$1/new"
  mv "$1/new" "$1/$(sha1sum <"$1/new" | cut -d ' ' -f 1)"
}

# write_seeds TARGET FOLDER: replaces the folder with the seeds of `programs` or another of Strain's targets.
write_seeds() {
  local file
  rm -rf "$2"
  mkdir -p "$2"
  if [[ $1 == programs ]]; then
    for file in "${seed_programs[@]}"; do save_seed "$2" <"$file"; done
    return
  fi
  sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/{/^\`/!p}" "$root/docs/targets.md" | save_seed "$2"
  if [[ $1 == parsers ]]; then
    for file in "$root"/repro/*/*.strain; do save_seed "$2" program <"$file"; done
    for file in "$root"/repro/*/case.json; do save_seed "$2" case <"$file"; done
  fi
}

# drop_failing_seeds FUZZER FOLDER: removes the seeds of `programs` on which it fails, and names each.
# Most seeds show a bug in some engine, and libFuzzer would stop at such a seed whenever it starts.
drop_failing_seeds() {
  local name=${1##*/} waiting=("$2"/*) log=$2.log started finished reason seed origin
  # The limits are ClusterFuzz's. A leak would be reported at the exit, with no seed to blame.
  while ((${#waiting[@]})) && ! {
    ASAN_OPTIONS=detect_leaks=0 LLVM_PROFILE_FILE=/dev/null \
      "$1" -timeout=25 -rss_limit_mb=2560 "${waiting[@]}"
  } &>"$log"; do
    read -r started finished < <(awk -v folder="$2/" '
      index($0, "Running: " folder) { started++ }
      index($0, "Executed " folder) { finished++ }
      END { print started + 0, finished + 0 }' "$log")
    ((started > finished)) || fail "$name fails while it runs no input:"$'\n'"$(tail -n 30 "$log")"
    reason=$(sed -En '/^(ASSERTION FAILED|SUMMARY): /{s///; s/ \(BuildId: .*//; p; q}' "$log")
    seed=${waiting[started - 1]}
    origin=$(sha1sum "${seed_programs[@]}" | sed -n "s/^${seed##*/}  //p")
    rm "$seed"
    echo "$name: left out the seed ${origin//$'\n'/ and }, which fails: ${reason:-it exits}" >&2
    waiting=("${waiting[@]:started}")
  done
  compgen -G "$2/*" >/dev/null || fail "$name fails on every seed:"$'\n'"$(tail -n 30 "$log")"
}
