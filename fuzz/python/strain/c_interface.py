"""The structs of <strain/fuzz/c_adapter.h>, for ctypes."""

from ctypes import (
    CFUNCTYPE,
    POINTER,
    PYFUNCTYPE,
    Structure,
    c_char_p,
    c_double,
    c_int32,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
)

OK, REFUSED, UNSUPPORTED, INTERNAL = range(4)
FLAG, INTEGER, REAL, WORD, INTS = range(5)
PYTHON = 1

Handle = c_uint64
Status = c_int32


class Tensor(Structure):
    _fields_ = (
        ("dtype", c_char_p),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("offset", c_int64),
        ("storage", c_void_p),
        ("storage_bytes", c_size_t),
    )


class Attribute(Structure):
    _fields_ = (
        ("key", c_char_p),
        ("kind", c_int32),
        ("integer", c_int64),
        ("real", c_double),
        ("word", c_char_p),
        ("ints", POINTER(c_int64)),
        ("int_count", c_size_t),
        ("source", c_char_p),
    )


class Call(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("op", c_char_p),
        ("form", c_int32),
        ("operands", POINTER(Handle)),
        ("operand_count", c_size_t),
        ("out", Handle),
        ("attributes", POINTER(Attribute)),
        ("attribute_count", c_size_t),
        ("compute", c_char_p),
        ("expected", POINTER(Tensor)),
        ("expected_count", c_size_t),
        ("result_capacity", c_size_t),
    )


class Promise(Structure):
    _fields_ = (("name", c_char_p), ("value", c_double), ("op", c_char_p), ("dtype", c_char_p))


class Mode(Structure):
    _fields_ = (("name", c_char_p), ("share", c_int32), ("engine", c_char_p))


class Info(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("version", c_char_p),
        ("dtypes", c_char_p),
        ("ops", c_char_p),
        ("in_place_ops", c_char_p),
        ("out_ops", c_char_p),
        ("promises", POINTER(Promise)),
        ("promise_count", c_size_t),
        ("threads", c_int32),
        ("max_rank", c_int32),
        ("runs_only_whole", c_int32),
        ("has_device_memory", c_int32),
        ("slow_call_seconds", c_double),
        ("modes", POINTER(Mode)),
        ("mode_count", c_size_t),
        ("programs_per_compile", c_int64),
    )


class Variable(Structure):
    _fields_ = (("name", c_char_p), ("tensor", Tensor))


class Pattern(Structure):
    _fields_ = (("key", c_char_p), ("text", c_char_p))


class Adapter(Structure):
    """A function that gives a pointer gives it as a number, which is all that ctypes allows."""

    _fields_ = (
        ("size", c_size_t),
        ("info", PYFUNCTYPE(c_void_p)),
        ("error", PYFUNCTYPE(c_void_p)),
        ("wrap", PYFUNCTYPE(Status, POINTER(Tensor), c_int32, POINTER(Handle))),
        ("apply", PYFUNCTYPE(Status, POINTER(Call), POINTER(Handle))),
        ("describe", PYFUNCTYPE(Status, Handle, POINTER(Tensor))),
        ("release", PYFUNCTYPE(None, Handle)),
        ("load", PYFUNCTYPE(Status)),
        ("cannot_fork", c_int32),
        ("configure", PYFUNCTYPE(Status, c_char_p, c_char_p)),
        ("computes_in", PYFUNCTYPE(c_int32, c_char_p, c_char_p)),
        ("set_threads", PYFUNCTYPE(Status, c_int32)),
        ("backward", PYFUNCTYPE(Status, Handle, Handle, c_int32)),
        ("grad", PYFUNCTYPE(Status, Handle, POINTER(Handle))),
        ("defer", PYFUNCTYPE(Status)),
        ("evaluate", PYFUNCTYPE(Status, POINTER(Handle), c_size_t)),
        ("download", PYFUNCTYPE(Status, Handle, c_void_p, c_size_t)),
        ("spelling", PYFUNCTYPE(c_void_p, c_int32)),
        (
            "spell",
            PYFUNCTYPE(Status, POINTER(Call), POINTER(Variable), c_int32, POINTER(c_void_p)),
        ),
        ("set_mode", PYFUNCTYPE(Status, c_int32)),
        ("places_reached", PYFUNCTYPE(c_uint64)),
        # A call of a CFUNCTYPE lets go of the interpreter's lock.
        ("wait", PYFUNCTYPE(None, CFUNCTYPE(None, c_void_p), c_void_p)),
    )
