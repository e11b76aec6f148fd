#pragma once

#include <functional>
#include <mutex>

#include "engine/base/logger.h"
#include "engine/store/local_store.h"

namespace xlfs {

struct ConfigKey {
  std::string name;
  std::string default_value;
  // For `mc admin config set` without values: a word such as "on|off" or "duration", and one line.
  std::string type;
  std::string description;
  // May be empty. The error names the values that are allowed.
  std::function<Result<void>(std::string_view value)> check;
  // Whether XLFS_SUBSYSTEM_KEY, and then MINIO_SUBSYSTEM_KEY, beat the stored value.
  bool from_environment = true;
  // Never logged or shown.
  bool is_secret = false;
};

// Every key of a subsystem, with its value in force, by target. The unnamed target is "".
using ConfigTargets = std::map<std::string, Metadata, std::less<>>;

struct ConfigSubsystem {
  std::string name;
  std::string description;
  std::vector<ConfigKey> keys;
  // Whether it takes NAME:TARGET, as notify_webhook does. Otherwise there is just the target "".
  bool has_targets = false;
  // May be empty. Sees what a client's change would put in force. An error leaves all as it was.
  std::function<Result<void>(const ConfigTargets& proposed)> check;
  // May be empty. Runs inside add() and after each change, one call at a time.
  std::function<void(const ConfigTargets& in_force)> apply;
};

// The settings of `mc admin config`, kept on the drives as MinIO keeps them. Thread-safe.
class ServerConfig {
 public:
  ServerConfig(LocalStore& store, const Clock& clock, const Logger& logger);

  // Before add().
  Result<void> load();
  // Fails if the environment holds a bad value. What `apply` uses must outlive every change.
  Result<void> add(ConfigSubsystem subsystem);
  // Checks, stores and applies some keys of one target.
  Result<void> set(std::string_view subsystem, std::string_view target, const Metadata& values);
};

}  // namespace xlfs
