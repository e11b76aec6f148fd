#pragma once

#include <sys/types.h>

#include <string_view>

namespace xlfs {

constexpr std::string_view kUnknownContentType = "application/octet-stream";

// The media type under which S3 serves what is saved at `path`: for a file, going by its extension.
// The table is our own, so that every host and site gives the same answer.
std::string_view content_type_for(std::string_view path, mode_t mode);

}  // namespace xlfs
