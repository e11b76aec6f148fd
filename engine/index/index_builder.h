#pragma once

#include "engine/index/attribute_index.h"
#include "engine/read/bucket_table.h"

namespace xlfs {

// Reads the next few thousand keys that the index lacks from the drives, and adds them. The index
// is whole once a step finds no more. For one caller at a time.
Result<void> build_index_step(AttributeIndex& index, KeyReader& reader, const BucketTable& buckets);

}  // namespace xlfs
