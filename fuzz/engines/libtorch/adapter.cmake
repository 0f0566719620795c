# With a header for each operator, a file need not read the declarations of them all.
set(options -DAT_PER_OPERATOR_HEADERS -O1)
# These use the system's fmt, and libtorch's include folder has another.
set(apart "/(invocation|writer)[.]cc$")
