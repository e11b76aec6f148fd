#pragma once

#include <string>
#include <string_view>
#include <vector>

// Maps POSIX names to the segments of keys and back. xlfs-semantics(7) describes the forms.
namespace xlfs {

constexpr size_t kMaxNameBytes = 255;

// Where a file and a directory have the same key, the file is shown with this after its name.
constexpr std::string_view kShadowSuffix = "%xlfs%file";

// The segment at which a new entry with this name is stored.
std::string segment_for(std::string_view name, bool is_directory);

// Every segment at which an entry with this name may be, the preferred one first.
std::vector<std::string> segments_for(std::string_view name);

// Whether the name is in the version's metadata rather than in the segment.
bool is_hashed(std::string_view segment);

// The name that a segment stands for. `recorded_name` is the name in the metadata, if there is one.
std::string name_for(std::string_view segment, std::string_view recorded_name = {});

}  // namespace xlfs
