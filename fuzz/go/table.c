// The table of the C interface. Go's exports have no `const`, so some need a wrapper.

#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <strain/fuzz/c_adapter.h>

StrainInfo* strainGoInfo(void);
StrainStatus strainGoWrap(StrainTensor* tensor, int32_t requires_grad, StrainHandle* result);
StrainStatus strainGoApply(StrainCall* call, StrainHandle* results);
StrainStatus strainGoDescribe(StrainHandle tensor, StrainTensor* result);
void strainGoRelease(StrainHandle tensor);
StrainStatus strainGoBackward(StrainHandle root, StrainHandle cotangent, int32_t retain_graph);
StrainStatus strainGoGrad(StrainHandle leaf, StrainHandle* result);

static __thread char* latest_error;

void strain_go_keep_error(char* text) {
  free(latest_error);
  latest_error = text;
}

static const char* error(void) { return latest_error; }

static const StrainInfo* info(void) { return strainGoInfo(); }

static StrainStatus wrap(const StrainTensor* tensor, int32_t requires_grad, StrainHandle* result) {
  return strainGoWrap((StrainTensor*)tensor, requires_grad, result);
}

static StrainStatus apply(const StrainCall* call, StrainHandle* results) {
  return strainGoApply((StrainCall*)call, results);
}

int strain_go_run(const char* library, bool has_gradients, int count, char** arguments) {
  const StrainAdapter table = {.size = sizeof(StrainAdapter),
                               .info = info,
                               .error = error,
                               .wrap = wrap,
                               .apply = apply,
                               .describe = strainGoDescribe,
                               .release = strainGoRelease,
                               .cannot_fork = 1,
                               .backward = has_gradients ? strainGoBackward : NULL,
                               .grad = has_gradients ? strainGoGrad : NULL};
  void* const worker = dlopen(library, RTLD_NOW);
  void* const entry = worker != NULL ? dlsym(worker, "strain_run_worker") : NULL;
  if (entry != NULL)
    return ((int (*)(const StrainAdapter*, int, char**))entry)(&table, count, arguments);
  fprintf(stderr, "cannot load Strain's worker: %s\n", dlerror());
  return 2;
}
