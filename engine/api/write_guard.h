#pragma once

#include "engine/api/batch.h"

namespace xlfs {

struct WriteIntent {
  Writer writer = Writer::kClient;
  std::string_view bucket;
  // Empty for a change to the bucket itself.
  std::string_view key;
  // What the bucket will grow by, counting bytes that were accepted and are not yet stored.
  // 0 for a change that does not grow it.
  uint64_t added_bytes = 0;
  // Null unless commit() asks. The metadata and parts of a PutVersion have been moved out by then.
  const Operation* operation = nullptr;
};

// A policy that can refuse writes, such as a quota or a site's role. The mount asks when it takes
// a call, and the store asks for each operation of a client or a peer. Thread-safe, quick, and
// does no I/O.
class WriteGuard {
 public:
  virtual ~WriteGuard() = default;
  virtual Result<void> admit(const WriteIntent& intent) = 0;
};

}  // namespace xlfs
