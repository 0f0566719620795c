# These visit every byte of a log, unlike the rest of their library.
set_source_files_properties(../repro/explain/log.cc ../repro/explain/phrase.cc
                            ../repro/explain/search.cc
                            PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
