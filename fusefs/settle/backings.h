#pragma once

#include "engine/api/shared_store.h"
#include "fusefs/tree/backing.h"

namespace xlfs {

// The store must outlive the result.
std::unique_ptr<Backing> backing_for(SiteStore& store, bool stores_patches = true,
                                     StoreRepair* repair = nullptr);
std::unique_ptr<Backing> backing_for(SharedStore& store);

}  // namespace xlfs
