#pragma once

// What Strain needs from an engine, for C and for any language that can export a C function. It is
// C99. docs/c-interface.md is the manual.
//
// Strain calls the engine from one thread, unless that promises `calls_concurrently`. What Strain
// passes in lasts for that call, except the storage given to `wrap`. What the engine passes back
// must last until Strain's next call on the same thread.
//
// A struct that starts with `size` may gain fields at its end, and whoever fills it in sets `size`
// to its sizeof. A field that is zero, or is past `size`, has its default. Other structs are final.

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-use-using)

/// Any number but zero by which the engine knows one of its tensors: an index, or an address.
/// Strain calls `release` once for each that it is given.
typedef uint64_t StrainHandle;

typedef int32_t StrainStatus;
enum {
  STRAIN_OK = 0,
  /// The engine says that the call is invalid.
  STRAIN_REFUSED = 1,
  /// The engine lacks this option or layout.
  STRAIN_UNSUPPORTED = 2,
  /// The engine says that it has a bug: a failed assertion, or a panic.
  STRAIN_INTERNAL = 3
};

/// Element `i` is `offset + sum(i[d] * strides[d])` elements into `storage`. Tensors that alias
/// each other have the same `storage`, which stays in place for as long as one of them lives.
typedef struct StrainTensor {
  /// "f16", "bf16", "f32", "f64", "i32", "i64", "u8", "bool", "i8", "i16", "f8e4m3" or "f8e5m2".
  const char* dtype;
  size_t rank;
  const int64_t* shape;
  const int64_t* strides;
  int64_t offset;
  void* storage;
  /// `describe` may leave this zero unless the engine has device memory.
  size_t storage_bytes;
} StrainTensor;

enum { STRAIN_FLAG = 0, STRAIN_INTEGER = 1, STRAIN_REAL = 2, STRAIN_WORD = 3, STRAIN_INTS = 4 };

/// One `key=value` of a line. A flag or an integer is in both `integer` and `real`. Where the op
/// takes a list, one integer comes as a list of one. A dtype is a word.
typedef struct StrainAttribute {
  const char* key;
  int32_t kind;
  int64_t integer;
  double real;
  const char* word;
  const int64_t* ints;
  size_t int_count;
  /// In `spell`, a value that is no word as source text that keeps its bits: "0.1", "{2, 3}".
  const char* source;
} StrainAttribute;

enum { STRAIN_PLAIN = 0, STRAIN_IN_PLACE = 1, STRAIN_OUT = 2 };

/// One line of a program. `add_ x y` is the op "add" with STRAIN_IN_PLACE.
typedef struct StrainCall {
  size_t size;
  const char* op;
  int32_t form;
  const StrainHandle* operands;
  size_t operand_count;
  /// The destination, for STRAIN_OUT.
  StrainHandle out;
  /// Those that the line gives, and the defaults of the others. One without a default is left out.
  const StrainAttribute* attributes;
  size_t attribute_count;
  /// The dtype to which PyTorch's rules convert the operands, other than indices and masks.
  const char* compute;
  /// The dtype and shape of each result, for an engine that must be told what to allocate. There
  /// are none if the line is not valid. Whatever the engine takes from here goes unchecked.
  const StrainTensor* expected;
  size_t expected_count;
  /// How many handles `apply` may write.
  size_t result_capacity;
} StrainCall;

/// One promise of the engine's contract, by its name in docs/oracle.md. Yes is 1, and no is 0. A
/// null `op` or `dtype` stands for all.
typedef struct StrainPromise {
  const char* name;
  double value;
  const char* op;
  const char* dtype;
} StrainPromise;

/// One way in which a compiler runs a whole program: up to some stage, or with some option.
typedef struct StrainMode {
  /// It ends a finding's title, after "in": "optimisation level 2".
  const char* name;
  /// How often a campaign picks it, beside the others. With zero, it only serves to tell which
  /// stage goes wrong first.
  int32_t share;
  /// Null, or the other engine whose bug it is if this mode fails.
  const char* engine;
} StrainMode;

typedef struct StrainInfo {
  size_t size;
  const char* name;
  const char* version;
  /// Names with spaces between them. Strain passes no other dtype, and no other op in each form.
  const char* dtypes;
  const char* ops;
  const char* in_place_ops;
  const char* out_ops;
  const StrainPromise* promises;
  size_t promise_count;
  /// The thread count with which each program starts. The default is 1.
  int32_t threads;
  /// No tensor of a higher rank is generated. The default is 16.
  int32_t max_rank;
  /// The engine is a compiler, and is given whole programs alone. It needs `defer` and `evaluate`.
  int32_t runs_only_whole;
  /// `wrap` uploads, and Strain never reads a `storage` from `describe`. It needs `download`.
  int32_t has_device_memory;
  /// How long one call may take on a correct engine, if that is more than a moment.
  double slow_call_seconds;
  /// The plainest comes first, and a finding names the first that fails. They need `set_mode`.
  const StrainMode* modes;
  size_t mode_count;
  /// With `runs_only_whole` and a slow compiler: a campaign joins this many programs into one, and
  /// runs that on many sets of data. Keep the latest compiled program while only the data changes.
  int64_t programs_per_compile;
} StrainInfo;

enum { STRAIN_CPP = 0, STRAIN_PYTHON = 1 };

/// A tensor of a reproducer. Its `storage` is null.
typedef struct StrainVariable {
  const char* name;
  StrainTensor tensor;
} StrainVariable;

/// One member of the Spelling in <strain/fuzz/spelling.h>, by its name: {"shape", "$x.shape"}. The
/// key for an entry of `dtypes` is the dtype's name, and `borrows` is "true" or "false".
typedef struct StrainPattern {
  const char* key;
  const char* text;
} StrainPattern;

typedef struct StrainAdapter {
  size_t size;

  const StrainInfo* (*info)(void);
  /// Why the latest call did not give STRAIN_OK.
  const char* (*error)(void);
  /// Makes a tensor over Strain's memory, without a copy. That memory outlives the handle.
  StrainStatus (*wrap)(const StrainTensor* tensor, int32_t requires_grad, StrainHandle* result);
  /// Runs one line. `results` is full of zeros, and the in-place and `out=` forms may leave it so.
  StrainStatus (*apply)(const StrainCall* call, StrainHandle* results);
  StrainStatus (*describe)(StrainHandle tensor, StrainTensor* result);
  void (*release)(StrainHandle tensor);

  // The rest is optional.

  /// Runs once, before any other call and before Strain forks: the place for a slow start.
  StrainStatus (*load)(void);
  /// Not zero if the engine's runtime does not survive a fork once it is loaded, as Go's does not.
  int32_t cannot_fork;
  /// Takes the value of `--cpu` or `--device` under the key "cpu" or "device", before `info`.
  StrainStatus (*configure)(const char* key, const char* value);
  /// Zero for an op that lacks one of the engine's dtypes.
  int32_t (*computes_in)(const char* op, const char* dtype);
  StrainStatus (*set_threads)(int32_t count);

  /// `cotangent` is zero for a root of one element.
  StrainStatus (*backward)(StrainHandle root, StrainHandle cotangent, int32_t retain_graph);
  /// A copy of the gradient that has accumulated in `leaf`. It leaves `result` zero if none has.
  StrainStatus (*grad)(StrainHandle leaf, StrainHandle* result);

  /// Starts a whole run. Up to `evaluate`, `apply` should record its line and compute nothing.
  StrainStatus (*defer)(void);
  /// Ends the deferral, and computes `outputs`. It may put a new handle in the place of one, and
  /// Strain then releases the old one. It is also called, with none, to give a run up.
  StrainStatus (*evaluate)(StrainHandle* outputs, size_t count);

  /// Waits for the device, and copies the first `bytes` of the tensor's storage to `host`.
  StrainStatus (*download)(StrainHandle tensor, void* host, size_t bytes);

  /// With these two, reproducers make the engine's own calls. The patterns end at a null `key`, and
  /// are null for a dialect that the engine lacks.
  const StrainPattern* (*spelling)(int32_t dialect);
  /// An expression for what `apply` does. The call's handles are zero, and `variables` has its
  /// operands and then any `out`.
  StrainStatus (*spell)(const StrainCall* call, const StrainVariable* variables, int32_t dialect,
                        const char** source);

  /// Chooses one of the modes, before `defer` or `spelling`.
  StrainStatus (*set_mode)(int32_t index);
  /// How many places in the compiler have been reached so far, such as lines or passes.
  uint64_t (*places_reached)(void);

  /// Calls `join(context)`, which waits for threads that call the engine. A runtime whose caller
  /// holds a global lock, as Python's does, lets go of that meanwhile.
  void (*wait)(void (*join)(void* context), void* context);
} StrainAdapter;

// NOLINTEND(modernize-use-using)

/// The engine defines this.
__attribute__((visibility("default"))) const StrainAdapter* strain_adapter(void);

#ifdef __cplusplus
}
#endif
