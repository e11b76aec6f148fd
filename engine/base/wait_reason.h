#pragma once

#include <atomic>
#include <utility>

namespace xlfs {

// Says what the calling thread's call waits for, as `xlfs top` shows it. While a WaitReason lives,
// it is the reason for every wait of its thread.
class WaitReason {
 public:
  static constexpr const char* kStore = "the drives or the store";
  static constexpr const char* kSettling = "settling";
  static constexpr const char* kOtherWriter = "a write from S3 or a peer";
  static constexpr const char* kPeer = "a peer";

  explicit WaitReason(const char* reason) : outer_(std::exchange(overriding_, reason)) {}
  ~WaitReason() { overriding_ = outer_; }
  WaitReason(const WaitReason&) = delete;
  WaitReason& operator=(const WaitReason&) = delete;

  // From now on this thread's reasons go to `place`, or with null nowhere.
  static void report_to(std::atomic<const char*>* place) { place_ = place; }
  static void note(const char* reason) {
    if (place_ != nullptr)
      place_->store(overriding_ != nullptr ? overriding_ : reason, std::memory_order_relaxed);
  }

 private:
  static inline thread_local const char* overriding_ = nullptr;
  static inline thread_local std::atomic<const char*>* place_ = nullptr;
  const char* const outer_;
};

}  // namespace xlfs
