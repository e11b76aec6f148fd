#pragma once

#include <functional>
#include <mutex>

#include "engine/base/logger.h"
#include "engine/store/local_store.h"
#include "peersync/protocol/api_error.h"

// The settings of `mc admin config`. Each feature adds a ConfigSubsystem, which describes its keys.
// The value in force comes from the environment, or else from the stored settings, or else from the
// key's default. The stored settings are one system file, in MinIO's format.
//
// A change is checked, stored and only then applied, one change at a time. If the file cannot be
// read, the site runs without it and refuses every change, so that the file is not overwritten.
namespace xlfs {

constexpr ApiCode kConfigError{"XMinioConfigError", 400};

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

Result<void> check_target_name(std::string_view target);

struct ConfigSubsystem {
  std::string name;
  std::string description;
  std::vector<ConfigKey> keys;
  // Whether the subsystem takes NAME:TARGET, as notify_webhook does. If not, its one target is "".
  bool has_targets = false;
  // May be empty. Sees what a client's change would put in force. An error leaves all as it was.
  std::function<Result<void>(const ConfigTargets& proposed)> check;
  // May be empty. Runs inside add() and after each change, one call at a time.
  std::function<void(const ConfigTargets& in_force)> apply;
};

// Thread-safe.
class ServerConfig {
 public:
  ServerConfig(LocalStore& store, const Clock& clock, const Logger& logger);

  // Call this before add().
  Result<void> load();
  // Fails if the environment holds a bad value. What `apply` uses must outlive every change. Two
  // features may add keys to one subsystem, if both have an `apply` and neither has a `check`.
  Result<void> add(ConfigSubsystem subsystem);
  // Checks, stores and applies some keys of one target. A target's "enable" key, if it has one,
  // becomes "on" unless it is given.
  Result<void> set(std::string_view subsystem, std::string_view target, const Metadata& values);
  // Resets `keys` to their defaults. With no keys it resets them all, and drops a named target.
  Result<void> reset(std::string_view subsystem, std::string_view target,
                     const std::vector<std::string>& keys);

  struct View {
    ConfigSubsystem subsystem;
    ConfigTargets in_force;
    // The names of the variables that are in force, by target and key.
    ConfigTargets variables;
  };
  // Gives the view of one subsystem, or of all if `subsystem` is "".
  Result<std::vector<View>> view(std::string_view subsystem);

 private:
  struct Registered {
    View view;
    ConfigTargets environment;
  };
  using Stored = std::map<std::string, ConfigTargets, std::less<>>;

  Result<std::shared_ptr<Registered>> find(std::string_view subsystem);
  ConfigTargets resolve(const Registered& registered, const ConfigTargets& stored) const;
  Result<void> change(
      std::string_view subsystem, std::string_view target,
      const std::function<Result<void>(const ConfigSubsystem&, ConfigTargets&)>& edit);

  LocalStore& store_;
  const Clock& clock_;
  const Logger& logger_;
  // Held through a change and its `apply`. It guards the next two, and is taken before `mutex_`.
  std::mutex change_mutex_;
  Stored stored_;
  // Why the stored settings could not be read, if so.
  std::string unreadable_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Registered>, std::less<>> subsystems_;
};

}  // namespace xlfs
