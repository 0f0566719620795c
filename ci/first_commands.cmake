# Copies the compilation database IN to OUT, keeping only the first command for each file.
file(READ ${IN} database)
# clang-tidy cannot read the compiler's precompiled headers, and they would hide a missing include.
string(REGEX REPLACE "-Xclang -include(-pch)? -Xclang [^ ]+" "" database "${database}")
string(JSON count LENGTH "${database}")
math(EXPR last "${count} - 1")
set(kept "")
set(separator "")
foreach(index RANGE ${last})
  string(JSON entry GET "${database}" ${index})
  string(JSON source GET "${entry}" file)
  # xtensor 0.24 needs a flag that clang-tidy no longer has.
  if(NOT DEFINED "seen_${source}" AND NOT entry MATCHES "-fno-relaxed-template-template-args")
    set("seen_${source}" ON)
    string(APPEND kept "${separator}${entry}")
    set(separator ",\n")
  endif()
endforeach()
file(WRITE ${OUT} "[${kept}]\n")
