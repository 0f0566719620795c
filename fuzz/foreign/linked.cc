// The entry points for an engine with the C interface that is linked into its fuzz target. The
// linker takes this file only if nothing else defines make_adapter.

#include "fuzz/foreign/adapter.h"

namespace strain::fuzz {

Loaded load_engine(const std::vector<std::string>& /*arguments*/) {
  return Table(strain_adapter()).load_engine();
}

std::unique_ptr<Adapter> make_adapter() { return make_foreign_adapter(Table(strain_adapter())); }

}  // namespace strain::fuzz
