"""`strain.check`: the spec, the tracers, and the process that calls the kernel."""
