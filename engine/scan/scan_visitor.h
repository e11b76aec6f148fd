#pragma once

#include <span>
#include <string_view>

#include "engine/object.h"

namespace xlfs {

// Is shown every key by the scanner, on the scanner's thread and with no store lock held.
class ScanVisitor {
 public:
  virtual ~ScanVisitor() = default;
  // `versions` is newest first, and includes hidden entries.
  virtual void visit(std::string_view bucket, std::string_view key,
                     std::span<const ObjectVersion> versions) = 0;
  virtual void end_cycle() {}
};

}  // namespace xlfs
