#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "engine/base/result.h"

namespace xlfs::avro {

// As much of an Avro type as is needed to find where a value ends.
struct Type {
  enum class Kind { kFixed, kInteger, kBytes, kRecord, kUnion, kArray, kMap };

  struct Member {
    // An index into Schema::types.
    size_t type = 0;
    // Iceberg's id of a record's field, or -1.
    int64_t field_id = -1;
  };

  Kind kind = Kind::kFixed;
  // For kFixed, which stands for null, boolean, float and double too.
  uint64_t size_bytes = 0;
  // A record's fields, a union's branches, or the one type of an array's or a map's values.
  std::vector<Member> members;
};

struct Schema {
  std::vector<Type> types;
  size_t root = 0;
};

// Fails with kCorrupt.
Result<Schema> parse_schema(std::string_view json);

}  // namespace xlfs::avro
