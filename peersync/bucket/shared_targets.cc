#include "peersync/bucket/shared_targets.h"

#include "peersync/protocol/json.h"
#include "peersync/replication/wire/work.h"
#include "peersync/state/system_files.h"

namespace xlfs {
namespace {

constexpr int kTargetListsFormat = 1;

}  // namespace

std::string format_target_lists(const TargetLists& lists) {
  Json sites = Json::object();
  for (const auto& [site, list] : lists)
    sites[site] = {{"changed", format_rfc3339(list.changed_at)}, {"targets", list.targets}};
  return dump_json({{"version", kTargetListsFormat}, {"sites", sites}});
}

Result<TargetLists> parse_target_lists(std::string_view text) {
  const Json json = XLFS_TRY(parse_json(text));
  if (member_at(json, "version") != kTargetListsFormat)
    return Error(ErrorCode::kUnsupported, "the webhook targets' format is unknown; upgrade xlfs");
  TargetLists lists;
  for (const auto& site : member_at(json, "sites").items()) {
    TargetList& list = lists[site.key()] = {time_at(site.value(), "changed")};
    for (const auto& target : member_at(site.value(), "targets").items()) {
      XLFS_TRY(check_target_name(target.key()));
      Metadata& values = list.targets[target.key()];
      for (const auto& value : target.value().items()) {
        if (!value.value().is_string()) return invalid("the values of a target must be strings");
        values[value.key()] = value.value().get<std::string>();
      }
    }
  }
  return lists;
}

SharedTargets::SharedTargets(LocalStore& store, const Clock& clock, const Logger& logger,
                             Apply apply)
    : store_(store), clock_(clock), logger_(logger), apply_(std::move(apply)) {
  const auto text = read_system_file(store_, kSharedTargetsKey);
  if (auto stored = text ? parse_target_lists(*text) : text.error()) {
    lists_ = stored.take();
  } else if (!stored.is(ErrorCode::kNotFound)) {
    unreadable_ = stored.error();
    logger_.error("the peers' webhook targets are not in force: ", unreadable_->message);
  }
}

void SharedTargets::set_own(ConfigTargets targets) {
  // The settings always have the unnamed target, whether or not anybody has set it.
  if (value_of(targets[""], "endpoint").empty()) targets.erase("");
  const std::lock_guard lock(mutex_);
  if (lists_.contains(self_) ? lists_[self_].targets != targets : !targets.empty()) {
    TargetList& own = lists_[self_];
    own = {std::max(clock_.now(), own.changed_at + 1ns), std::move(targets)};
    // The next start finds the same difference, and tries again.
    if (const Result<void> saved = save(lists_, kPassedOnNote); !saved)
      logger_.warn("the peers may not get this site's webhook targets: ", saved.error().message);
  }
  apply_(in_force());
}

Result<void> SharedTargets::take(std::string_view body) {
  const TargetLists theirs = XLFS_TRY(parse_target_lists(body));
  const std::lock_guard lock(mutex_);
  TargetLists merged = lists_;
  bool is_changed = false;
  for (const auto& [site, list] : theirs) {
    if (site == self_ || list.changed_at <= merged[site].changed_at) continue;
    merged[site] = list;
    is_changed = true;
  }
  if (!is_changed) return {};
  XLFS_TRY(save(merged, ""));
  lists_ = std::move(merged);
  apply_(in_force());
  return {};
}

Result<void> SharedTargets::send(PeerClient& peer) {
  std::unique_lock lock(mutex_);
  if (lists_.empty()) return {};
  std::string body = format_target_lists(lists_);
  lock.unlock();
  const auto sent =
      peer.call({.method = "PUT", .path = std::string(kPeerTargetsPath), .body = std::move(body)});
  // An older xlfs has no such route, and warns by itself of a target that it lacks.
  if (!sent && !sent.is(ErrorCode::kUnsupported)) return sent.error();
  return {};
}

// The batch is a peer's even for this site's own list, since a passive site takes no other.
Result<void> SharedTargets::save(const TargetLists& lists, std::string_view note) {
  if (unreadable_) return *unreadable_;
  Operation put =
      put_system_file(store_, kSharedTargetsKey, format_target_lists(lists), clock_.now());
  XLFS_TRY(store_.commit(
      {.writer = Writer::kPeer, .operations = {std::move(put)}, .note = std::string(note)}));
  return {};
}

ConfigTargets SharedTargets::in_force() const {
  std::multimap<Timestamp, const ConfigTargets*, std::greater<>> ranked;
  for (const auto& [site, list] : lists_)
    ranked.emplace(site == self_ ? Timestamp::max() : list.changed_at, &list.targets);
  ConfigTargets targets;
  for (const auto& [rank, more] : ranked) targets.insert(more->begin(), more->end());
  return targets;
}

}  // namespace xlfs
