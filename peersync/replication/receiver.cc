#include "peersync/replication/receiver.h"

#include <algorithm>

#include "engine/base/text.h"
#include "engine/meta/replication_marks.h"
#include "engine/metadata_keys.h"
#include "peersync/replication/version_edits.h"
#include "peersync/s3/part_streams.h"

namespace xlfs {
namespace {

using std::chrono::steady_clock;
using wire::Answer;
using wire::Entry;

constexpr size_t kMaxWaitingParts = 5 * kMaxParts;

Result<void> check_entry(const Entry& entry) {
  XLFS_TRY(check_bucket_name(entry.bucket));
  const bool own_metadata = std::all_of(entry.system.begin(), entry.system.end(), [](auto& field) {
    return wire::travels(field.first) || field.first == wire::kEncryptedKey;
  });
  uint64_t size_bytes = 0;
  uint32_t last_number = 0;
  bool sound_parts = true;
  for (const wire::PartEntry& part : entry.parts) {
    size_bytes += part.info.size_bytes;
    sound_parts = sound_parts && part.info.size_bytes > 0 &&
                  part.info.number > std::exchange(last_number, part.info.number);
  }
  if (own_metadata && sound_parts && size_bytes <= kMaxObjectBytes && !entry.key.empty() &&
      (entry.kind == Entry::Kind::kRemoval || unix_ns(entry.stamp) > 0)) {
    return {};
  }
  return Error{ErrorCode::kInvalidArgument, "the entry is not a valid version"};
}

Answer refusal(const Error& error) {
  return {
      error.code == ErrorCode::kNoSuchBucket ? Answer::Kind::kNoSuchBucket : Answer::Kind::kRefused,
      error.message};
}

// Whether this site's own sending of a version may reach some site after a peer's removal of it.
bool may_have_crossed(const ObjectVersion& held, std::span<const Uuid> peers,
                      std::string_view bucket) {
  return peers.size() > 1
             ? held.system.contains(marks::kReplicationStatus) || !marks::is_replica(held)
             : marks::is_owed(held, peers, bucket);
}

// For a version that is already here. The sender has checked who may weaken a lock.
std::vector<Operation> later_edits(const Entry& entry, ObjectVersion held) {
  if (marks::is_hidden(held) || held.stamp != entry.stamp ||
      !edits::merge(held, entry.user, entry.system)) {
    return {};
  }
  const auto edit = [user = entry.user, system = entry.system](ObjectVersion& version) {
    edits::merge(version, user, system);
  };
  return {UpdateVersion{.bucket = entry.bucket,
                        .key = entry.key,
                        .id = entry.id,
                        .edit = edit,
                        .bypass_governance = true}};
}

}  // namespace

void Receiver::add_routes(Gateway& gateway) {
  gateway.add({.method = "POST",
               .selector = std::string(wire::kVersionsPath),
               .action = actions::kReplicate,
               .handler = [this](Call& call) { return receive_versions(call); },
               .max_body_bytes = wire::kMaxMessageBytes});
  gateway.add({.method = "PUT",
               .selector = std::string(wire::kPartPath),
               .action = actions::kReplicate,
               .handler = [this](Call& call) { return receive_part(call); },
               .streams_body = true});
  gateway.add({.method = "POST",
               .selector = std::string(wire::kNoticePath),
               .action = actions::kReplicate,
               .handler = [this](Call& call) { return receive_notice(call); },
               .max_body_bytes = wire::kMaxMessageBytes});
}

Result<http::Response> Receiver::receive_notice(const Call& call) {
  const auto reply = XLFS_TRY(ledgers_.take(XLFS_TRY(wire::decode_notice(call.body))));
  return http::Response{.body = wire::encode(reply)};
}

Tally Receiver::received() {
  const std::lock_guard lock(mutex_);
  return received_;
}

PartPtr Receiver::waiting_part(const PartId& id) {
  const std::lock_guard lock(mutex_);
  const auto found = waiting_.find(id);
  if (found == waiting_.end()) return nullptr;
  found->second.used_at = steady_clock::now();
  return found->second.part;
}

Result<void> Receiver::keep_waiting(const PartPtr& part) {
  const std::lock_guard lock(mutex_);
  if (waiting_.size() >= kMaxWaitingParts) {
    return Error{ErrorCode::kBusy, "too many parts are waiting for their versions"};
  }
  waiting_[part->id()] = {part, steady_clock::now()};
  return {};
}

void Receiver::drop_waiting(std::chrono::seconds age) {
  const auto cutoff = steady_clock::now() - age;
  const std::lock_guard lock(mutex_);
  std::erase_if(waiting_, [&](const auto& entry) { return entry.second.used_at < cutoff; });
}

Result<http::Response> Receiver::receive_part(Call& call) {
  const auto id = Uuid::parse(call.parameter("id"));
  const auto like = Uuid::parse(call.parameter("like"));
  const uint64_t size_bytes = call.payload.size_bytes().value_or(0);
  if (!id || id->is_nil() || size_bytes == 0 || size_bytes > kMaxObjectBytes) {
    return Error{ErrorCode::kInvalidArgument, "a part needs an id and a length"};
  }
  XLFS_TRY(store_.check_room(size_bytes, 1));
  StageOptions options{like ? waiting_part(PartId{*like}) : nullptr, PartId{*id}};
  if (const auto number = parse_integer<uint32_t>(call.parameter("encrypt"))) {
    options.encrypt = true;
    options.part_number = *number;
    options.key_name = Uuid::random().str();
  }
  const PartPtr part = XLFS_TRY(stage_part(store_, call.payload, size_bytes, options));
  XLFS_TRY(expect_end(call.payload));
  XLFS_TRY(keep_waiting(part));
  return http::Response{};
}

// Whatever cannot be opened is simply not found, and the peer sends its bytes.
void Receiver::find_parts(const Entry& entry, HistoryCache& histories, Parts& known) {
  std::map<PartId, uint64_t> wanted;
  for (const wire::PartEntry& part : entry.parts) {
    if (part.bytes || part.info.id.is_nil() || known.contains(part.info.id)) continue;
    if (PartPtr waiting = waiting_part(part.info.id)) {
      known[part.info.id] = std::move(waiting);
    } else {
      wanted[part.info.id] = part.info.size_bytes;
    }
  }
  const auto take_from = [&](std::string_view key, const VersionId& id) {
    const auto opened = store_.open(entry.bucket, key, id);
    if (!opened) return;
    for (const PartPtr& part : (*opened)->parts) {
      if (wanted.erase(part->id()) > 0) known[part->id()] = part;
    }
  };
  const auto search = [&](std::string_view key) {
    if (wanted.empty()) return;
    const auto history = histories.of({entry.bucket, std::string(key)});
    if (!history) return;
    const auto is_wanted = [&](const PartInfo& part) { return wanted.contains(part.id); };
    for (const ObjectVersion& version : **history) {
      if (std::any_of(version.parts.begin(), version.parts.end(), is_wanted))
        take_from(key, version.id);
    }
  };
  search(entry.key);
  // The source version may never have come, while an earlier one with the same parts did.
  const std::string_view source = value_of(entry.system, keys::kSource);
  if (!source.empty()) search(source.substr(source.find(' ') + 1));
}

Result<Receiver::Operations> Receiver::plan(Entry& entry, HistoryCache& histories, Parts& known,
                                            Answer& answer) {
  XLFS_TRY(check_entry(entry));
  const auto history = XLFS_TRY(histories.of({entry.bucket, entry.key}));
  const auto held =
      std::find_if(history->begin(), history->end(),
                   [&](const ObjectVersion& version) { return version.id == entry.id; });
  if (entry.kind == Entry::Kind::kRemoval) {
    // Null versions share an id, so the stamp tells whether this is the one that was removed.
    if (held == history->end() || marks::is_hidden(*held) ||
        (entry.id.is_nil() && held->stamp > entry.stamp)) {
      return Operations();
    }
    if (deletion_check_) XLFS_TRY(deletion_check_(entry.bucket, entry.key, entry.id));
    Operations operations = later_edits(entry, *held);
    // A hold or a longer retention that was set here, unknown to the sender, still stands.
    const bool bypass = !edits::any_later(edits::times_in(held->system), entry.system);
    operations.emplace_back(
        RemoveVersion{.bucket = entry.bucket,
                      .key = entry.key,
                      .id = entry.id,
                      .tell_peers = may_have_crossed(*held, store_.peers(), entry.bucket),
                      .bypass_governance = bypass,
                      .retires_checkpoint = held->system.contains(keys::kCheckpoint)});
    return operations;
  }
  if (held != history->end() && !entry.key.ends_with('/') &&
      (!entry.id.is_nil() || held->stamp >= entry.stamp)) {
    return later_edits(entry, *held);
  }
  if (entry.kind == Entry::Kind::kVersion) return plan_version(entry, histories, known, answer);
  if (deletion_check_) XLFS_TRY(deletion_check_(entry.bucket, entry.key, std::nullopt));
  return Operations{DeleteKey{entry.bucket, entry.key, entry.stamp, entry.system,
                              Replica{entry.id, entry.stamp}}};
}

Result<Receiver::Operations> Receiver::plan_version(Entry& entry, HistoryCache& histories,
                                                    Parts& known, Answer& answer) {
  find_parts(entry, histories, known);
  PutVersion put{entry.bucket, entry.key, entry.stamp};
  for (size_t i = 0; i < entry.parts.size(); ++i) {
    const PartInfo& info = entry.parts[i].info;
    if (auto& bytes = entry.parts[i].bytes; bytes && !info.id.is_nil()) {
      known[info.id] = store_.hold(std::move(*bytes), info.id);
    }
    const auto found = known.find(info.id);
    if (info.id.is_nil()) {
      put.parts.push_back(store_.zeros(info.size_bytes));
    } else if (found != known.end() && found->second->size_bytes() == info.size_bytes) {
      put.parts.push_back(found->second);
    } else {
      answer.missing.push_back(i);
    }
    put.part_numbers.push_back(info.number);
  }
  if (!answer.missing.empty()) {
    answer.kind = Answer::Kind::kPartsMissing;
    // The missing parts will ask to be laid out like the first one that was found.
    const auto first = std::find_if(put.parts.begin(), put.parts.end(),
                                    [](const PartPtr& part) { return !part->id().is_nil(); });
    if (first != put.parts.end()) XLFS_TRY(keep_waiting(*first));
    return Operations();
  }
  put.encrypt = entry.system.erase(std::string(wire::kEncryptedKey)) > 0;
  put.user = std::move(entry.user);
  put.system = std::move(entry.system);
  put.replica = {entry.id, entry.stamp};
  Operations operations;
  operations.emplace_back(std::move(put));
  return operations;
}

Result<void> Receiver::commit(std::span<const Entry> entries,
                              std::span<const Operations> operations) {
  Batch batch{Writer::kPeer};
  Batch passed_on{.writer = Writer::kPeer, .note = std::string(kPassedOnNote)};
  std::vector<KeyScope> scopes;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (operations[i].empty()) continue;
    const auto* removal = std::get_if<RemoveVersion>(&operations[i].back());
    Operations& all = (removal != nullptr && removal->tell_peers ? passed_on : batch).operations;
    all.insert(all.end(), operations[i].begin(), operations[i].end());
    scopes.push_back({entries[i].bucket, entries[i].key});
  }
  if (scopes.empty()) return {};
  const auto lease = XLFS_TRY(fence_.lease(std::move(scopes)));
  for (Batch* one : {&batch, &passed_on}) {
    if (!one->operations.empty()) XLFS_TRY(store_.commit(std::move(*one)));
  }
  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i < entries.size(); ++i) {
    if (operations[i].empty()) continue;
    ++received_.count;
    for (const wire::PartEntry& part : entries[i].parts) {
      waiting_.erase(part.info.id);
      received_.size_bytes += part.info.size_bytes;
    }
  }
  return {};
}

Result<http::Response> Receiver::receive_versions(const Call& call) {
  wire::Offer offer = XLFS_TRY(wire::decode_offer(call.body));
  const std::vector<Uuid> peers = store_.peers();
  if (std::find(peers.begin(), peers.end(), offer.sender) == peers.end()) {
    return Error{ErrorCode::kAccessDenied, "the sender is not a peer of this site"};
  }
  const std::span<Entry> entries(offer.entries);
  std::vector<Answer> answers(entries.size());
  std::vector<Operations> operations(entries.size());
  Parts known;
  HistoryCache histories(store_);
  for (size_t i = 0; i < entries.size(); ++i) {
    auto planned = plan(entries[i], histories, known, answers[i]);
    if (planned) {
      operations[i] = planned.take();
    } else {
      answers[i] = refusal(planned.error());
    }
  }
  if (const auto together = commit(entries, operations); !together) {
    if (together.is(ErrorCode::kNoQuorum) || together.is(ErrorCode::kUnavailable)) {
      return together.error();
    }
    // One bad entry fails its batch, and must not take the others with it.
    for (size_t i = 0; i < entries.size(); ++i) {
      const auto alone = commit(entries.subspan(i, 1), {&operations[i], 1});
      if (!alone) answers[i] = refusal(alone.error());
    }
  }
  return http::Response{.body = wire::encode(answers)};
}

}  // namespace xlfs
