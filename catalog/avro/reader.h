#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "engine/base/result.h"

// Reads as much of Avro as Iceberg's manifests need. The schema in a file's header is compiled into
// a table of types (schema.h). Each block is then decompressed (compression.h) and walked by that
// table, and only the wanted fields are kept. The files come from clients, so sizes, depth and
// steps are all bounded, and a bad file gives an error.
namespace xlfs::avro {

// Both are absent for a null, for any other type, and for a field that the file lacks.
struct Value {
  std::optional<int64_t> integer;
  // The view lasts only for the visitor's call.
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
