#pragma once

#include "engine/read/key_change.h"

// What the index holds of a key: its *row*. A key without a live current version has none. The
// empty row says only that the key's xl.meta must be read, so it is never wrong.
namespace xlfs {

using Row = std::optional<std::string>;

Row row_of(const XlMeta& meta);
// `entries` are all of the key's, newest first.
Row row_of(const std::vector<StoredVersion>& entries);
Row row_of(const KeyChange& change);
Row row_of(const ObjectVersion& current);
// Empty for the empty row, and for a malformed one.
std::optional<ObjectVersion> version_in(std::string_view row);
Timestamp stamp_in(std::string_view row);

}  // namespace xlfs
