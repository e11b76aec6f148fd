#pragma once

#include "engine/api/record_log.h"
#include "fusefs/kept/kept_memory.h"

namespace xlfs {

// Lets a call that is served again after a crash learn whether it has already happened. While it
// lives, the static functions on its thread concern its call. On any other thread they do nothing.
class CallEffect {
 public:
  // `call` is a block of the kind kCall, which holds the kernel's request.
  explicit CallEffect(const KeptBlock& call) { current_ = &call.word(kWord); }
  ~CallEffect() { current_ = nullptr; }
  CallEffect(const CallEffect&) = delete;
  CallEffect& operator=(const CallEffect&) = delete;

  // Call this just before the journal gets the record that makes the call's change.
  static void note_record(Sequence record) {
    if (current_ != nullptr) *current_ = record;
  }
  // The same for a change that goes straight to the store, so that only the store knows of it.
  static void note_attempt() { note_record(kAttempted); }

  static bool is_done() { return may_be_done() && *current_ != kAttempted; }
  static bool may_be_done() { return current_ != nullptr && *current_ != 0; }

  // Call this before a block takes another request.
  static void clear(const KeptBlock& call) { call.word(kWord) = 0; }
  // Call this when the journal has been recovered up to `last`, before it gives out a later number.
  static void forget_beyond(Sequence last, KeptMemory& memory) {
    for (const KeptBlock& call : memory.inherited(Kept::kCall)) {
      if (call.word(kWord) > last && call.word(kWord) != kAttempted) clear(call);
    }
  }

 private:
  static constexpr size_t kWord = 0;
  static constexpr uint64_t kAttempted = UINT64_MAX;
  static inline thread_local std::atomic<uint64_t>* current_ = nullptr;
};

}  // namespace xlfs
