#pragma once

#include "fusefs/tree/history_view.h"

namespace xlfs {

// Makes a writable, throw-away copy of what `view` shows of a site, which costs nothing at first.
//
// Reads go to the site. A commit only changes a table in memory, whose large parts are staged on
// the site's drives and freed with it, so no key, log or peer of the site ever sees it. It keeps no
// earlier versions, its journal keeps nothing, and it takes no patches
// (VolumeOptions::stores_patches). The references must outlive the result.
Result<std::unique_ptr<SiteStore>> make_scratch_store(SiteStore& site, const HistoryView& view,
                                                      const Clock& clock);

}  // namespace xlfs
