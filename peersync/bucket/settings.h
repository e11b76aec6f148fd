#pragma once

#include "engine/store/local_store.h"

namespace xlfs {

// Checks a document for a bucket's tags, lifecycle, object lock, encryption, notification or quota,
// named as in engine/bucket_settings.h, and gives it in the form to store. That may be empty, which
// unsets it. A document for any other setting is given back as it is.
Result<std::string> accept_setting(const LocalStore& store, std::string_view setting,
                                   std::string_view document);

}  // namespace xlfs
