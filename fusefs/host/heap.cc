#include "fusefs/host/heap.h"

#ifdef XLFS_JEMALLOC
#include <jemalloc/jemalloc.h>

// Thread caches are kept small, since most threads are idle and would never empty them. Freed
// memory goes back quickly, since a busy site frees tens of MiB a second.
const char* malloc_conf = "dirty_decay_ms:500,tcache_max:1024,thp:never";
#endif

namespace xlfs {

void return_free_memory_in_background() {
#ifdef XLFS_JEMALLOC
  bool is_on = true;
  mallctl("background_thread", nullptr, nullptr, &is_on, sizeof is_on);
#endif
}

}  // namespace xlfs
