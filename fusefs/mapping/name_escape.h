#pragma once

#include <string>
#include <string_view>
#include <vector>

// Maps POSIX names to the segments of keys and back. xlfs-semantics(7) describes the forms.
namespace xlfs {

constexpr size_t kMaxNameBytes = 255;

// Ends the name of a file whose key is also a directory's.
constexpr std::string_view kShadowSuffix = "%xlfs%file";

// Where a new entry with this name is stored.
std::string segment_for(std::string_view name, bool is_directory);

// Every segment at which an entry with this name may be, the preferred one first.
std::vector<std::string> segments_for(std::string_view name);

// Whether the name is in the version's metadata rather than in the segment.
bool is_hashed(std::string_view segment);

// `recorded_name` is that metadata, if any.
std::string name_for(std::string_view segment, std::string_view recorded_name = {});

}  // namespace xlfs
