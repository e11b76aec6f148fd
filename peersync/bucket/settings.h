#pragma once

#include "engine/store/local_store.h"

namespace xlfs {

// Checks a document for a bucket's tags, lifecycle, object lock, encryption, notification, CORS or
// quota, by the setting's name. Gives the form to store, where "" unsets the setting. A
// document for any other setting is given back as it is.
Result<std::string> accept_setting(const LocalStore& store, std::string_view setting,
                                   std::string_view document);
// The same for a document of a MinIO peer, whose default encryption may name any KMS key. The
// bucket encrypts with this site's own key all the same.
Result<void> check_minio_setting(const LocalStore& store, std::string_view setting,
                                 std::string_view document);

}  // namespace xlfs
