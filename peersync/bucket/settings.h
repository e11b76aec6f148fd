#pragma once

#include "engine/store/local_store.h"

namespace xlfs {

// Checks a document for a bucket's tags, lifecycle, object lock, encryption, notification or quota,
// named as in engine/api/bucket_settings.h. Gives the form to store, where "" unsets the setting. A
// document for any other setting is given back as it is.
Result<std::string> accept_setting(const LocalStore& store, std::string_view setting,
                                   std::string_view document);
// The same for a document of a MinIO peer, whose default encryption may be SSE-KMS. The bucket then
// encrypts with this site's own key.
Result<void> check_minio_setting(const LocalStore& store, std::string_view setting,
                                 std::string_view document);

}  // namespace xlfs
