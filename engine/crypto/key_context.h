#pragma once

#include "engine/api/object.h"

// A data key is bound to a *context*: pairs of names and values that must be given again to unwrap
// it. MinIO writes a context as a JSON object of strings.
namespace xlfs {

// The path that an object's encryption keys are bound to: "BUCKET/KEY", with no '/' at the end.
std::string sealing_path(std::string_view bucket, std::string_view key);

// Adds the pair that names the object, unless the pairs that a client has `given` have that name.
Metadata key_context(std::string_view bucket, std::string_view key, Metadata given = {});

// MinIO authenticates these very bytes, so its choice of escapes is part of the format.
std::string format_string_map(const Metadata& pairs);
// Empty unless `json` is an object whose members are all strings.
std::optional<Metadata> parse_string_map(std::string_view json);

}  // namespace xlfs
