#pragma once

namespace strain::preload {

/// Has `free` end the life of the mutex or read-write lock along with the block that holds it.
void watch_for_free(const void* lock);

}  // namespace strain::preload
