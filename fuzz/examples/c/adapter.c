// Strain's view of the tiny engine. Copy this file to start an adapter of your own.

#include <stdio.h>
#include <strain/fuzz/c_adapter.h>
#include <string.h>

#include "tiny.h"

static const StrainInfo* info(void) {
  // Where the contract says nothing, it is PyTorch's, with functions within 1 ulp.
  static const StrainPromise promises[] = {{"function_ulps", 2, "exp", "f32"}};
  static const StrainInfo tiny = {.size = sizeof(StrainInfo),
                                  .name = "tiny",
                                  .version = "1.0",
                                  .dtypes = "f32",
                                  .ops = "transpose exp add sum",
                                  .promises = promises,
                                  .promise_count = sizeof promises / sizeof promises[0],
                                  .max_rank = TINY_MAX_RANK};
  return &tiny;
}

static const char* message = "";

static const char* error(void) { return message; }

// Whatever the engine lacks by design is unsupported, and is never made up for here: the adapter
// would then be under test, and not the engine.
static StrainStatus lacks(const char* what) {
  message = what;
  return STRAIN_UNSUPPORTED;
}

// NOLINTNEXTLINE(performance-no-int-to-ptr): a handle is the tensor's address.
static struct Tiny* tensor_of(StrainHandle handle) { return (struct Tiny*)(uintptr_t)handle; }

static StrainStatus give(struct Tiny* tensor, StrainHandle* result) {
  *result = (uintptr_t)tensor;
  message = tiny_error();
  return tensor != NULL ? STRAIN_OK : STRAIN_REFUSED;
}

// No copy: the engine gets the strides as they are, in memory that ends at a guard page.
static StrainStatus wrap(const StrainTensor* x, int32_t requires_grad, StrainHandle* result) {
  (void)requires_grad;
  if (x->rank > TINY_MAX_RANK) return lacks("tiny has at most 4 dims");
  return give(tiny_borrow(x->storage, (int)x->rank, x->shape, x->strides, x->offset), result);
}

static const StrainAttribute* attribute(const StrainCall* call, const char* key) {
  for (size_t k = 0; k < call->attribute_count; ++k) {
    if (strcmp(call->attributes[k].key, key) == 0) return &call->attributes[k];
  }
  return NULL;
}

static int is(const StrainCall* call, const char* op) { return strcmp(call->op, op) == 0; }

static StrainStatus apply(const StrainCall* call, StrainHandle* results) {
  const struct Tiny* x = tensor_of(call->operands[0]);
  if (is(call, "transpose")) {
    if (x->rank == 0) return lacks("tiny gives a scalar no dims");
    const int64_t first = attribute(call, "dim0")->integer;
    return give(tiny_transpose(x, first, attribute(call, "dim1")->integer), results);
  }
  if (is(call, "add")) {
    if (call->operand_count < 2) return lacks("tiny has no scalar operands");
    const struct Tiny* y = tensor_of(call->operands[1]);
    // A line that is not valid expects no results, and the engine should see it and refuse.
    const int differ = x->rank != y->rank || memcmp(x->shape, y->shape, sizeof x->shape) != 0;
    if (call->expected_count > 0 && differ) return lacks("tiny does not broadcast");
    return give(tiny_add(x, y, (float)attribute(call, "alpha")->real), results);
  }
  if (is(call, "sum")) {
    if (attribute(call, "dim") != NULL || attribute(call, "keepdim")->integer != 0)
      return lacks("tiny sums all elements");
    return give(tiny_sum(x), results);
  }
  return give(tiny_exp(x), results);
}

static StrainStatus describe(StrainHandle handle, StrainTensor* result) {
  const struct Tiny* x = tensor_of(handle);
  *result = (StrainTensor){.dtype = "f32",
                           .rank = (size_t)x->rank,
                           .shape = x->shape,
                           .strides = x->strides,
                           .offset = x->offset,
                           .storage = x->data};
  return STRAIN_OK;
}

static void release(StrainHandle handle) { tiny_free(tensor_of(handle)); }

// These two are optional. With them, a reproducer calls tiny and needs nothing of Strain.
static const StrainPattern* spelling(int32_t dialect) {
  static const StrainPattern patterns[] = {
      {"head",
       "#include <memory>\n#include <stdexcept>\n#include <vector>\n#include \"tiny.h\"\n\n"
       "using Sizes = std::vector<int64_t>;\n\n"
       "std::shared_ptr<Tiny> checked(Tiny* x) {\n"
       "  if (x == nullptr) throw std::invalid_argument(tiny_error());\n"
       "  return {x, tiny_free};\n"
       "}\n\n"
       "std::vector<float> elements_of(const Tiny* x) {\n"
       "  std::vector<float> all;\n"
       "  for (int64_t k = 0; k < tiny_count(x); ++k) all.push_back(*tiny_at(x, k));\n"
       "  return all;\n"
       "}"},
      {"flags", "-std=c++17 -I\"$PREFIX\""},
      {"libraries", "\"$PREFIX/libtiny.so\""},
      {"refusal", "std::invalid_argument"},
      {"tensor",
       "checked(tiny_borrow($data, $rank, Sizes$shape.data(), Sizes$strides.data(), $offset))"},
      {"elements", "elements_of($x.get())"},
      {"shape", "Sizes($x->shape, $x->shape + $x->rank)"},
      {"strides", "Sizes($x->strides, $x->strides + $x->rank)"},
      {"address", "($x->data + $x->offset)"},
      {"drop", "$x.reset()"},
      {NULL, NULL}};
  return dialect == STRAIN_CPP ? patterns : NULL;
}

static StrainStatus spell(const StrainCall* call, const StrainVariable* variables, int32_t dialect,
                          const char** source) {
  (void)dialect;
  static char text[512];
  const char* x = variables[0].name;
  int size = 0;
  if (is(call, "transpose")) {
    size = snprintf(text, sizeof text, "checked(tiny_transpose(%s.get(), %s, %s))", x,
                    attribute(call, "dim0")->source, attribute(call, "dim1")->source);
  } else if (is(call, "add")) {
    if (call->operand_count < 2) return lacks("tiny has no scalar operands");
    size = snprintf(text, sizeof text, "checked(tiny_add(%s.get(), %s.get(), %s))", x,
                    variables[1].name, attribute(call, "alpha")->source);
  } else {
    size = snprintf(text, sizeof text, "checked(tiny_%s(%s.get()))", call->op, x);
  }
  *source = text;
  return size < (int)sizeof text ? STRAIN_OK : lacks("a name is too long");
}

const StrainAdapter* strain_adapter(void) {
  static const StrainAdapter adapter = {.size = sizeof(StrainAdapter),
                                        .info = info,
                                        .error = error,
                                        .wrap = wrap,
                                        .apply = apply,
                                        .describe = describe,
                                        .release = release,
                                        .spelling = spelling,
                                        .spell = spell};
  return &adapter;
}
