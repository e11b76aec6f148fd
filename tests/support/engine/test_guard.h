#pragma once

#include "engine/store/local_store.h"

namespace xlfs {

// A quota for every bucket, and a switch that makes the site passive. It guards while it lives.
class TestGuard final : public WriteGuard {
 public:
  explicit TestGuard(LocalStore& store) : store_(store) { store_.add_guard(*this); }
  ~TestGuard() override { store_.remove_guard(*this); }
  TestGuard(const TestGuard&) = delete;
  TestGuard& operator=(const TestGuard&) = delete;

  Result<void> admit(const WriteIntent& intent) override {
    if (is_passive && intent.writer != Writer::kPeer) return Error{ErrorCode::kReadOnly, "passive"};
    if (intent.added_bytes > 0 &&
        store_.used_bytes(intent.bucket) + intent.added_bytes > quota_bytes) {
      return Error{ErrorCode::kOverQuota, "over quota"};
    }
    return {};
  }

  uint64_t quota_bytes = UINT64_MAX;
  bool is_passive = false;

 private:
  LocalStore& store_;
};

}  // namespace xlfs
