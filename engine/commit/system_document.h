#pragma once

#include "engine/api/metadata_keys.h"
#include "engine/base/digest.h"
#include "engine/parts/staging.h"

namespace xlfs {

// The operation that stores `bytes` at `key` in the system bucket.
inline PutVersion put_system_document(std::string key, std::string bytes, Timestamp stamp,
                                      Metadata user = {}) {
  PutVersion put{std::string(keys::kSystemBucket), std::move(key), stamp};
  put.user = std::move(user);
  set_value(put.user, keys::kEtag, to_hex(md5(bytes)));
  put.parts.push_back(Staging::hold(std::move(bytes), {}));
  return put;
}

}  // namespace xlfs
