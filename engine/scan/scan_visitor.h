#pragma once

#include <span>
#include <string_view>

#include "engine/api/object.h"

namespace xlfs {

// The scanner shows every key to each visitor, on its own thread and with no store lock held.
class ScanVisitor {
 public:
  virtual ~ScanVisitor() = default;
  // `resumed` says that the cycle goes on from an earlier run, so some keys will not be shown.
  virtual void begin_cycle(bool /*resumed*/) {}
  // `versions` is newest first, and includes hidden entries.
  virtual void visit(std::string_view bucket, std::string_view key,
                     std::span<const ObjectVersion> versions) = 0;
  // Is called instead for a key whose entries cannot be read.
  virtual void visit_damaged(std::string_view /*bucket*/, std::string_view /*key*/) {}
  virtual void end_cycle() {}
};

}  // namespace xlfs
