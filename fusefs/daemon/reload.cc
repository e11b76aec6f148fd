#include "fusefs/daemon/reload.h"

#include <filesystem>

namespace xlfs {
namespace {

std::set<std::string> changed_keys(const SiteConfig& before, const SiteConfig& after) {
  std::set<std::string> keys;
  for (const auto& [one, other] : {std::pair(&before, &after), std::pair(&after, &before)}) {
    for (const auto& [key, given] : one->given) {
      const auto counterpart = other->given.find(key);
      if (counterpart == other->given.end() || counterpart->second.text != given.text) {
        keys.insert(key);
      }
    }
  }
  return keys;
}

Result<SiteConfig> read_again(DaemonRequest request, const std::string& file) {
  // A pipe would hold the daemon up, and a path that is gone could pass for a drive.
  if (std::error_code ignored; !std::filesystem::is_regular_file(file, ignored)) {
    return invalid(file, " is gone, or is not a regular file");
  }
  request.source = file;
  return load_config(request);
}

}  // namespace

std::string reload_config(DaemonRequest request, SiteConfig& running, RunningSource& source,
                          const Logger& logger) {
  if (running.config_file.empty()) return {};
  const Result<SiteConfig> fresh = read_again(std::move(request), running.config_file);
  if (!fresh) {
    std::string failure = concat("not reloaded: ", fresh.error().message);
    logger.error(failure);
    return failure;
  }

  std::string applied;
  std::string pending;
  for (const std::string& key : changed_keys(running, *fresh)) {
    if (key == "log_level") {
      set_process_log_level(fresh->log_level);
    } else if (!source.reload(key, *fresh)) {
      pending += concat(pending.empty() ? "" : ", ", key);
      continue;
    }
    applied += concat(applied.empty() ? "" : ", ", key);
    running.given.erase(key);
    if (const auto given = fresh->given.find(key); given != fresh->given.end()) {
      running.given.insert(*given);
    }
  }
  logger.info("reloaded ", running.config_file, applied.empty() ? "" : ": ", applied);
  if (pending.empty()) return {};
  pending = concat("a restart is needed to change ", pending);
  logger.warn(pending);
  return pending;
}

}  // namespace xlfs
