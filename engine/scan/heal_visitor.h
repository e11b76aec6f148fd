#pragma once

#include <mutex>

#include "engine/scan/scan_visitor.h"
#include "engine/store/local_store.h"

namespace xlfs {

// Heals each key that it is shown, without reading part files. Thread-safe.
class HealVisitor : public ScanVisitor {
 public:
  HealVisitor(LocalStore& store, const Logger& logger) : store_(store), logger_(logger) {}

  // The counts since the daemon started. Only versions_lost is per cycle: it is the larger of the
  // last cycle's number and this cycle's so far.
  HealCounts counts();

  void begin_cycle(bool resumed) override;
  void visit(std::string_view bucket, std::string_view key,
             std::span<const ObjectVersion> versions) override;
  void visit_damaged(std::string_view bucket, std::string_view key) override {
    visit(bucket, key, {});
  }
  void end_cycle() override;

 private:
  LocalStore& store_;
  const Logger& logger_;
  std::mutex mutex_;
  HealCounts counts_;
  uint64_t lost_in_cycle_ = 0;
};

}  // namespace xlfs
