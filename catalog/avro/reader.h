#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "engine/base/result.h"

namespace xlfs::avro {

// Both are absent for a null, for another type and for a field that the file lacks.
struct Value {
  std::optional<int64_t> integer;
  // Valid during the call that it is given to.
  std::optional<std::string_view> text;
};

// Takes one value for each field that was asked for.
using RowVisitor = std::function<Result<void>(std::span<const Value>)>;

// Reads an Avro container file, picking fields by their Iceberg ids at any depth outside arrays and
// maps. Fails with kCorrupt, kUnsupported, kTooLarge or the visitor's error. A file that was cut
// between two blocks cannot be told from a whole one.
Result<void> read_rows(std::string_view file, std::span<const int64_t> field_ids,
                       const RowVisitor& visit);

}  // namespace xlfs::avro
