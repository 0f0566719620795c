# shellcheck shell=bash
# The ways in which a log reaches its reader, each a filter.
stamped() { awk '{ printf "build (3.11)\tTrain\t2024-03-01T09:%02d:%02d.%dZ %s\n", NR / 60, NR % 60, NR * 997, $0 }'; }
ranked() { sed 's/^/worker-1  | [rank3]: /'; }
coloured() { sed -E 's/([A-Za-z]+)/\x1b[1;31m\1\x1b[0m/g'; }
escapes_lost() { coloured | tr -d '\033'; }
cut_at_37() { fold -w 37; }
cut_at_80() { fold -w 80; }
cut_then_stamped() { fold -w 29 | stamped; }
boxed() { fold -s -w 44 | sed 's/.*/│ & │/'; }
crlf_and_bom() { printf '\xef\xbb\xbf' && sed 's/$/\r/'; }
utf16() { printf '\xff\xfe' && sed 's/$/\r/' | iconv -f UTF-8 -t UTF-16LE; }
utf16_big_endian() { printf '\xfe\xff' && iconv -f UTF-8 -t UTF-16BE; }
utf16_unmarked() { sed 's/$/\r/' | iconv -f UTF-8 -t UTF-16BE; }
in_json() { jq --raw-input --slurp --compact-output '{level: "error", log: .}'; }
in_html() { sed "s/</\&lt;/g; s/'/\&#39;/g"; }
shouted() { tr '[:lower:]' '[:upper:]' | sed "s/'/’/g"; }
no_break_spaces() { sed 's/ /\xc2\xa0/g'; }
amid_junk() { head -c 70000 /bin/bash && cat && tail -c 70000 /bin/bash; }
