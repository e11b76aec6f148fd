#pragma once

#include "engine/crypto/key_ring.h"

// MinIO's encryption of its configuration and identities. See LocalStore::open_document.
namespace xlfs::sealed_document {

Result<std::string> open(const KeyRing& ring, std::string_view key, std::string_view bytes);
std::string seal(const KeyRing& ring, std::string_view key, std::string_view document);
// The name of the master key that `bytes` were sealed with. Empty if they are no sealed document.
std::optional<std::string> master_key_id(std::string_view bytes);

}  // namespace xlfs::sealed_document
