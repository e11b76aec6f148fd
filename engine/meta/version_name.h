#pragma once

#include "engine/api/object.h"

namespace xlfs {

// A version id as S3, xl.meta and the command line spell it.
inline std::string version_name(const VersionId& id) {
  return id.is_nil() ? "null" : id.str();
}

}  // namespace xlfs
