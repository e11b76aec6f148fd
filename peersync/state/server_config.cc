#include "peersync/state/server_config.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "peersync/protocol/json.h"
#include "peersync/state/system_files.h"

namespace xlfs {
namespace {

constexpr std::string_view kConfigKey = "config/config.json";
constexpr std::string_view kUnnamedTarget = "_";
constexpr size_t kMaxTargetBytes = 128;

const ConfigKey* key_named(const ConfigSubsystem& subsystem, std::string_view name) {
  const auto found = std::ranges::find(subsystem.keys, name, &ConfigKey::name);
  return found == subsystem.keys.end() ? nullptr : &*found;
}

Result<const ConfigKey*> known_key(const ConfigSubsystem& subsystem, std::string_view name) {
  if (const ConfigKey* key = key_named(subsystem, name)) return key;
  std::string names;
  for (const ConfigKey& key : subsystem.keys) names += concat(names.empty() ? "" : ", ", key.name);
  return api_error(kConfigError, subsystem.name, " has no key ", printable(name), "; it has ",
                   names);
}

Result<void> check_value(const ConfigKey& key, std::string_view value) {
  return key.check && value != key.default_value ? key.check(value) : Result<void>();
}

Result<void> check_target(const ConfigSubsystem& subsystem, std::string_view target) {
  if (target.empty()) return {};
  if (!subsystem.has_targets) {
    return api_error(kConfigError, subsystem.name, " takes no :TARGET");
  }
  return check_target_name(target);
}

// The key and target that NAME stands for in PREFIX_SUBSYSTEM_NAME.
std::pair<const ConfigKey*, std::string_view> parse_variable(const ConfigSubsystem& subsystem,
                                                             std::string_view name) {
  const std::string lower = to_lower(name);
  const ConfigKey* best = nullptr;
  for (const ConfigKey& key : subsystem.keys) {
    const bool fits =
        lower == key.name || (subsystem.has_targets && lower.starts_with(key.name + '_'));
    if (fits && (best == nullptr || key.name.size() > best->name.size())) best = &key;
  }
  if (best == nullptr || !best->from_environment) return {};
  return {best, name.substr(std::min(name.size(), best->name.size() + 1))};
}

Result<void> read_environment(const ConfigSubsystem& subsystem, ConfigTargets& values,
                              ConfigTargets& variables) {
  for (const std::string_view program : {"XLFS_", "MINIO_"}) {
    for (char** entry = environ; *entry != nullptr; ++entry) {
      const std::string_view line = *entry;
      const std::string_view name = line.substr(0, line.find('='));
      const std::string_view value = trim(line.substr(std::min(line.size(), name.size() + 1)));
      if (!name.starts_with(program) || value.empty() ||
          !to_lower(name.substr(program.size())).starts_with(subsystem.name + '_')) {
        continue;
      }
      const auto [key, target] =
          parse_variable(subsystem, name.substr(program.size() + subsystem.name.size() + 1));
      if (key == nullptr || !values[std::string(target)].emplace(key->name, value).second) continue;
      variables[std::string(target)][key->name] = name;
      if (const auto valid = check_value(*key, value); !valid) {
        return invalid(name, ": ", valid.error().message);
      }
    }
  }
  return {};
}

std::string format_stored(const std::map<std::string, ConfigTargets, std::less<>>& stored) {
  Json document = Json::object();
  for (const auto& [subsystem, targets] : stored) {
    for (const auto& [target, values] : targets) {
      Json pairs = Json::array();
      for (const auto& [key, value] : values) pairs.push_back({{"key", key}, {"value", value}});
      document[subsystem][target.empty() ? std::string(kUnnamedTarget) : target] = std::move(pairs);
    }
  }
  return dump_json(document);
}

}  // namespace

Result<void> check_target_name(std::string_view target) {
  const bool plain = std::ranges::all_of(target, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.';
  });
  if (plain && target.size() <= kMaxTargetBytes) return {};
  return api_error(kConfigError, "a target's name is up to 128 letters, digits, '_', '-' and '.'");
}

ServerConfig::ServerConfig(LocalStore& store, const Clock& clock, const Logger& logger)
    : store_(store), clock_(clock), logger_(logger) {}

Result<void> ServerConfig::load() {
  const std::lock_guard lock(change_mutex_);
  const auto text = read_system_file(store_, kConfigKey);
  if (text.is(ErrorCode::kNotFound)) return {};
  const auto document = text ? parse_json(*text) : text.error();
  if (!document) {
    // The files are still worth serving, but what cannot be read must not be overwritten.
    unreadable_ = concat("the stored settings are not in force: ", document.error().message);
    logger_.error(unreadable_);
    return {};
  }
  for (const auto& subsystem : document->items()) {
    for (const auto& target : subsystem.value().items()) {
      Metadata& values =
          stored_[subsystem.key()][target.key() == kUnnamedTarget ? "" : target.key()];
      for (const Json& pair : target.value()) values[text_at(pair, "key")] = text_at(pair, "value");
    }
  }
  return {};
}

ConfigTargets ServerConfig::resolve(const Registered& registered,
                                    const ConfigTargets& stored) const {
  const ConfigSubsystem& subsystem = registered.view.subsystem;
  Metadata defaults;
  for (const ConfigKey& key : subsystem.keys) defaults[key.name] = key.default_value;
  ConfigTargets in_force{{"", defaults}};
  for (const ConfigTargets* layer : {&stored, &registered.environment}) {
    for (const auto& [target, values] : *layer) {
      if (!target.empty() && !subsystem.has_targets) continue;
      Metadata& resolved = in_force.try_emplace(target, defaults).first->second;
      for (const auto& [name, value] : values) {
        const ConfigKey* key = key_named(subsystem, name);
        if (key == nullptr) continue;
        if (const auto valid = check_value(*key, value)) {
          resolved[name] = value;
        } else if (!value.empty()) {
          logger_.warn("the stored ", subsystem.name, ' ', name,
                       " is not used: ", valid.error().message);
        }
      }
    }
  }
  return in_force;
}

Result<void> ServerConfig::add(ConfigSubsystem subsystem) {
  const std::lock_guard change_lock(change_mutex_);
  if (const auto known = find(subsystem.name)) {
    const ConfigSubsystem& earlier = (*known)->view.subsystem;
    subsystem.description = concat(earlier.description, ", and ", subsystem.description);
    subsystem.keys.insert(subsystem.keys.begin(), earlier.keys.begin(), earlier.keys.end());
    subsystem.apply = [first = earlier.apply, second = subsystem.apply](const auto& in_force) {
      first(in_force);
      second(in_force);
    };
  }
  const auto registered = std::make_shared<Registered>();
  View& added = registered->view;
  added.subsystem = std::move(subsystem);
  XLFS_TRY(read_environment(added.subsystem, registered->environment, added.variables));
  added.in_force = resolve(*registered, stored_[added.subsystem.name]);
  if (added.subsystem.apply) added.subsystem.apply(added.in_force);
  const std::lock_guard lock(mutex_);
  subsystems_[added.subsystem.name] = registered;
  return {};
}

Result<std::shared_ptr<ServerConfig::Registered>> ServerConfig::find(std::string_view subsystem) {
  const std::lock_guard lock(mutex_);
  if (const auto found = subsystems_.find(subsystem); found != subsystems_.end())
    return found->second;
  std::string names;
  for (const auto& entry : subsystems_) names += concat(names.empty() ? "" : ", ", entry.first);
  return api_error(kConfigError, "xlfs has no subsystem ", printable(subsystem), "; it has ",
                   names);
}

Result<std::vector<ServerConfig::View>> ServerConfig::view(std::string_view subsystem) {
  if (!subsystem.empty()) XLFS_TRY(find(subsystem));
  const std::lock_guard lock(mutex_);
  std::vector<View> views;
  for (const auto& [name, registered] : subsystems_) {
    if (subsystem.empty() || name == subsystem) views.push_back(registered->view);
  }
  return views;
}

Result<void> ServerConfig::change(
    std::string_view subsystem, std::string_view target,
    const std::function<Result<void>(const ConfigSubsystem&, ConfigTargets&)>& edit) {
  const std::lock_guard change_lock(change_mutex_);
  if (!unreadable_.empty()) return api_error(kConfigError, unreadable_);
  const auto registered = XLFS_TRY(find(subsystem));
  const ConfigSubsystem& described = registered->view.subsystem;
  XLFS_TRY(check_target(described, target));
  Stored next = stored_;
  XLFS_TRY(edit(described, next[described.name]));
  const ConfigTargets in_force = resolve(*registered, next[described.name]);
  if (described.check) XLFS_TRY(described.check(in_force));
  Operation put = put_system_file(store_, kConfigKey, format_stored(next), clock_.now());
  XLFS_TRY(store_.commit({Writer::kInternal, {std::move(put)}}));
  stored_ = std::move(next);
  {
    const std::lock_guard lock(mutex_);
    registered->view.in_force = in_force;
  }
  if (described.apply) described.apply(in_force);
  return {};
}

Result<void> ServerConfig::set(std::string_view subsystem, std::string_view target,
                               const Metadata& values) {
  if (target == kUnnamedTarget) target = "";
  const auto edit = [&](const ConfigSubsystem& described, ConfigTargets& stored) -> Result<void> {
    Metadata& kept = stored[std::string(target)];
    if (described.has_targets && key_named(described, "enable") != nullptr) kept["enable"] = "on";
    for (const auto& [name, value] : values) {
      const ConfigKey* key = XLFS_TRY(known_key(described, name));
      if (printable(value) != value)
        return api_error(kConfigError, name, " must be printable text");
      if (const auto valid = check_value(*key, value); !valid) {
        return api_error(kConfigError, described.name, ' ', name, ": ", valid.error().message);
      }
      kept[name] = value;
    }
    return {};
  };
  return change(subsystem, target, edit);
}

Result<void> ServerConfig::reset(std::string_view subsystem, std::string_view target,
                                 const std::vector<std::string>& keys) {
  if (target == kUnnamedTarget) target = "";
  const auto edit = [&](const ConfigSubsystem& described, ConfigTargets& stored) -> Result<void> {
    const auto found = stored.find(target);
    if (found == stored.end() && !target.empty()) {
      return api_error(kConfigError, described.name, " has no stored target ", target);
    }
    for (const std::string& name : keys) {
      XLFS_TRY(known_key(described, name));
      if (found != stored.end()) found->second.erase(name);
    }
    if (keys.empty() && found != stored.end()) stored.erase(found);
    return {};
  };
  return change(subsystem, target, edit);
}

}  // namespace xlfs
