#pragma once

#include "engine/meta/customer_seal.h"

// The site cannot read an SSE-C version, so it copies, compares and mends its ciphertext instead.
// These give such a version as an unencrypted one whose bytes are that ciphertext, with
// kAsCiphertext in its system metadata. Putting that into any store makes the SSE-C version again.
// Every other version is given back as it is.
namespace xlfs {

ObjectVersion as_ciphertext(std::string_view bucket, std::string_view key, ObjectVersion version);
std::shared_ptr<const OpenVersion> as_ciphertext(std::shared_ptr<const OpenVersion> open);

}  // namespace xlfs
