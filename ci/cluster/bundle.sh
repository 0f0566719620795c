# shellcheck shell=bash
# Sourced by ci/oss-fuzz: puts a fuzz target in $OUT, with all that it needs on a runner.

# bundle BUILT FUZZER SEEDS: copies the executable BUILT to FUZZER, and puts its libraries, its options
# and a zip of the folder SEEDS beside it. Prints FUZZER.
bundle() {
  cp "$1" "$2"
  bundle_libraries "$1" "$2"
  rm -f "$2_seed_corpus.zip"
  zip --quiet --junk-paths "$2_seed_corpus.zip" "$3"/*

  # A runner's ASAN_OPTIONS would override the target's own, in sanitizers/options.cc.
  cat >"$2.options" <<END
[libfuzzer]
max_len = 8192

[asan]
allocator_may_return_null = 1
detect_stack_use_after_return = 1
END
  echo "$2"
}

# bundle_libraries BUILT FUZZER: a runner has only glibc and libgcc. Every other library that BUILT
# loads goes to lib/<name>/ beside FUZZER, and FUZZER and the copies then search that folder alone.
bundle_libraries() {
  local name=${2##*/} loaded library arrow path
  local folder=${2%/*}/lib/$name
  local on_runner='^(linux-vdso|ld-linux.*|lib(c|m|mvec|dl|rt|pthread|resolv|util|gcc_s))\.so'
  loaded=$(ldd "$1") || fail "ldd cannot list the libraries of $name"
  rm -rf "$folder"
  while read -r library arrow path; do
    [[ ! ${library##*/} =~ $on_runner ]] || continue
    [[ $arrow == "=>" ]] ||
      fail "$name loads $library by its path, which a runner does not have; give that library a SONAME"
    [[ $path != "not found" ]] || fail "$name needs $library, which the loader cannot find"
    command -v patchelf >/dev/null || fail "$name needs $library; install patchelf to put it in \$OUT"
    install -D "${path% (0x*}" "$folder/$library"
    patchelf --set-rpath "\$ORIGIN" "$folder/$library"
  done <<<"$loaded"
  [[ ! -d $folder ]] || patchelf --set-rpath "\$ORIGIN/lib/$name" "$2"
}
