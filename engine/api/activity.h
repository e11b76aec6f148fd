#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace xlfs {

// One thing that somebody did, or tried to do.
struct Act {
  enum class Door { kMount, kS3, kAdmin };

  Door door = Door::kMount;
  std::string operation;
  // Store paths, "BUCKET/KEY". The second is the new name that a rename or a link gives.
  std::string path;
  std::string new_path;
  // The further parameters of the call, which hold no secret.
  std::string detail;
  // Who: a user of this host, or else an account.
  std::optional<uint32_t> uid;
  std::string account;
  // From where: a process of this host, or else an address.
  uint32_t pid = 0;
  std::string program;
  std::string address;

  bool is_change = false;
  // A write through a descriptor that has been written through before.
  bool is_further_write = false;
  // Why it failed, or "".
  std::string refusal;
  uint64_t bytes = 0;
  std::chrono::nanoseconds took{};
  // Such as "a drive". Null if it did not wait.
  const char* waited_for = nullptr;
};

// Hears what is done to a site. Thread-safe, and never waits.
class ActivityWatch {
 public:
  virtual ~ActivityWatch() = default;
  // Describing an act takes time, so callers first ask which acts are wanted.
  virtual bool wants_changes_and_refusals() const = 0;
  virtual bool wants_all() const = 0;
  // Administrative acts are always wanted.
  virtual void note(Act act) = 0;
};

}  // namespace xlfs
