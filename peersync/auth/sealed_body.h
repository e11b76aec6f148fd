#pragma once

#include <string_view>

#include "engine/base/result.h"

// The encryption of those bodies of MinIO's admin API that hold secrets.
namespace xlfs {

Result<std::string> seal_body(std::string_view password, std::string_view text);
Result<std::string> open_sealed_body(std::string_view password, std::string_view sealed);

}  // namespace xlfs
