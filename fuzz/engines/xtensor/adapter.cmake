set(is_header_only TRUE)
# Expression templates are slow to optimise, and these three checks guard every member access.
set(options -O0 -fno-sanitize=alignment,null,vptr)
# Its argsort calls std::stable_sort, in which libstdc++ 12 uses a function that it deprecates.
list(APPEND options -Wno-deprecated-declarations)
