#pragma once

// Memory straight from the kernel, which neither malloc nor a sanitizer knows of.

#include <cstddef>

namespace strain::preload {

/// Zeroed pages that cost nothing until they are touched, or else those of `file`. Null on failure.
void* map_pages(std::size_t bytes, long file = -1);
void unmap_pages(void* pages, std::size_t bytes);

/// Zeroed memory, aligned to 16 bytes, that is never given back. Null if there is none.
void* allocate(std::size_t bytes);

}  // namespace strain::preload
