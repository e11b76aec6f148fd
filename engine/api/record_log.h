#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "engine/base/result.h"

namespace xlfs {

// Numbers a log's records from 1, without gaps and across restarts.
using Sequence = uint64_t;

// Checksummed records, mirrored across drives. Opening one drops a torn end. Thread-safe.
class RecordLog {
 public:
  using Visitor = std::function<Result<void>(Sequence, std::string_view record)>;

  virtual ~RecordLog() = default;

  // Only copies the record into memory, so it may be called under a lock. Takes any size.
  virtual Sequence append(std::string_view record) = 0;
  // Makes all up to `last` survive kill -9, but not yet power loss. After a failure the records
  // stay queued, and a later call tries again.
  virtual Result<void> publish(Sequence last) = 0;
  // Makes all up to `last` durable. Concurrent callers share one flush.
  virtual Result<void> sync(Sequence last) = 0;

  // Visits the published records from `first` on, and stops at the visitor's first error.
  virtual Result<void> read(Sequence first, const Visitor& visit) = 0;
  // Durably drops every record after `last`. Only before the first append.
  virtual Result<void> discard_after(Sequence last) = 0;
  // Lets the log drop the records before `first`. Some of them may still be read, but what is read
  // never has a gap.
  virtual Result<void> trim(Sequence first) = 0;

  // The last record appended, or 0.
  virtual Sequence last() const = 0;
};

}  // namespace xlfs
