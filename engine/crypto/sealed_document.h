#pragma once

#include "engine/crypto/key_ring.h"

// MinIO's encryption of its configuration and identities. See LocalStore::open_document.
namespace xlfs::sealed_document {

Result<std::string> open(const KeyRing& ring, std::string_view key, std::string_view bytes);
std::string seal(const KeyRing& ring, std::string_view key, std::string_view document);

}  // namespace xlfs::sealed_document
