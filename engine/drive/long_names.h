#pragma once

#include "engine/drive/drive.h"

// A file system takes names of up to 255 bytes, but a segment of a key may be longer. Such a name
// is stored as a chain of directories. Each link but the last holds the next 242 to 245 bytes of
// the name, followed by "__XLMORE__".
namespace xlfs {

// Whether `name` looks like such a link, and so cannot stand for itself.
bool is_start_of_long_name(std::string_view name);

// The same drive, on which a directory's name may have any length. A link that a crash has left
// with nothing in it is listed under its own name, so that it can be removed.
std::shared_ptr<Drive> with_long_names(std::shared_ptr<Drive> drive);

}  // namespace xlfs
