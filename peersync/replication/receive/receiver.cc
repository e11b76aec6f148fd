#include "peersync/replication/receive/receiver.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/meta/replication_marks.h"
#include "engine/past/shadows.h"
#include "engine/patch/part_layout.h"
#include "engine/read/ciphertext.h"
#include "peersync/protocol/part_streams.h"
#include "peersync/replication/wire/compression.h"
#include "peersync/replication/wire/pairing.h"
#include "peersync/replication/wire/version_edits.h"

namespace xlfs {
namespace {

using wire::Answer;
using wire::Entry;

constexpr size_t kMaxWaitingParts = 5 * kMaxParts;
// For less than this, room is not checked in advance. A lack of it shows when the bytes come.
constexpr uint64_t kLeastCheckedBytes = kMiB;
constexpr auto kProposalPatience = 500ms;

// The keys that may hold the bytes of an entry: its own, its source's, and a shadow's real key.
std::vector<std::string> keys_with_bytes_of(const Entry& entry) {
  std::vector<std::string> found{entry.key};
  // The source version may never have arrived, so every version of its key counts.
  const std::string_view source = value_of(entry.system, keys::kSource);
  if (!source.empty()) found.emplace_back(source.substr(source.find(' ') + 1));
  if (is_shadow(entry.key)) found.emplace_back(real_key_of(entry.key));
  return found;
}

Result<uint64_t> plain_size_in(const Call& call, uint64_t limit) {
  const auto size = parse_integer<uint64_t>(call.parameter(wire::kPlainSizeParameter));
  if (size && *size > 0 && *size <= limit) return *size;
  return invalid("a compressed body needs its plain size, of at most ", limit, " bytes");
}

Result<void> check_entry(const Entry& entry) {
  XLFS_TRY(check_bucket_name(entry.bucket));
  const bool own_metadata = std::ranges::all_of(entry.system, [](auto& field) {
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
      !entry.key.starts_with(keys::kKeptPrefix) &&
      (entry.kind == Entry::Kind::kRemoval || unix_ns(entry.stamp) > 0)) {
    return {};
  }
  return invalid("the entry is not a valid version");
}

Error not_a_peer() {
  return Error(ErrorCode::kAccessDenied, "the sender is not a peer of this site");
}

Answer refusal(const Error& error) {
  return {
      error.code == ErrorCode::kNoSuchBucket ? Answer::Kind::kNoSuchBucket : Answer::Kind::kRefused,
      error.message};
}

// A snapshot here ignores a version that arrives after it. Another site would take that version for
// a part of it, so such a snapshot is not passed on any more.
Result<void> detach_lacking(LocalStore& store, const Entry& entry,
                            std::span<const ObjectVersion> history) {
  if (entry.key.ends_with('/')) return {};
  return detach_snapshots(store, [&](const Snapshot& snapshot) {
    const auto covers = [&](const ObjectVersion& held) {
      return held.stamp >= entry.stamp && snapshot.includes(held.stamp, held.system);
    };
    return snapshot.has_bucket(entry.bucket) && snapshot.includes(entry.stamp, entry.system) &&
           std::ranges::none_of(history, covers);
  });
}

// A removal is passed on for two reasons. A third site may miss it if its sender is lost, and would
// then offer the version again. And this site's own copy may reach a site after the removal has.
bool must_pass_on(const ObjectVersion& held, bool is_retired, std::span<const Uuid> peers,
                  std::string_view bucket) {
  if (peers.size() < 2) return marks::is_owed(held, peers, bucket);
  return !is_retired || held.system.contains(marks::kReplicationStatus) || !marks::is_replica(held);
}

// Takes later edits to a version that is here already. The sender checked who may weaken a lock.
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
  for (const auto& [path, receive] : {std::pair{wire::kVersionsPath, &Receiver::receive_versions},
                                      {wire::kNoticePath, &Receiver::receive_notice},
                                      {wire::kVerdictsPath, &Receiver::receive_questions}}) {
    const auto handler = [this, receive = receive](Call& call) { return (this->*receive)(call); };
    add_peer_route(gateway, "POST", path, handler, wire::kMaxMessageBytes);
  }
  gateway.add({.method = "PUT",
               .selector = std::string(wire::kPartPath),
               .action = actions::kReplicate,
               .handler = [this](Call& call) { return receive_part(call); },
               .streams_body = true});
}

Result<http::Response> Receiver::receive_notice(const Call& call) {
  wire::Notice notice = XLFS_TRY(wire::decode_notice(call.body));
  const auto link =
      XLFS_TRY(sealer_of(call)) == notice.sender ? wiring_.find_link(notice.sender) : nullptr;
  if (!link) return not_a_peer();
  Terms& terms = site_.terms;
  XLFS_TRY(link->presence().note_standing(notice.standing));
  if (notice.proposal && await_versions(*notice.proposal)) notice.watermark = notice.proposal->cut;
  if (notice.watermark && notice.standing.term == terms.standing().term) {
    XLFS_TRY(terms.note_watermark(notice.sender, *notice.watermark));
  }
  const auto term_kept = terms.keep();
  std::optional<wire::SnapshotNews> snapshots = std::move(notice.snapshots);
  wire::NoticeReply reply = XLFS_TRY(wiring_.inbound.take(std::move(notice), terms.standing()));
  XLFS_TRY(site_.snapshots.take(link->id(), std::move(snapshots)));
  reply.snapshots = link->context().snapshot_news(
      store_.snapshots()->empty() ? CutTracker::View() : site_.cuts.refresh());
  return http::Response{.body = wire::encode(reply)};
}

bool Receiver::await_versions(const wire::Proposal& proposal) {
  const SteadyTime deadline = steady_now() + kProposalPatience;
  for (auto next = proposal.awaited.begin(); next != proposal.awaited.end();) {
    const uint64_t seen = received().count;
    const Change& change = next->change;
    const auto held = store_.stat(change.bucket, change.key, change.version);
    // A version that was stranded on arrival is found too, but is in no cut.
    if (held && key_holding(change.key, *held) == change.key) {
      ++next;
      continue;
    }
    std::unique_lock lock(mutex_);
    if (!has_received_.wait_until(lock, deadline, [&] { return received_.count != seen; }))
      return false;
  }
  return true;
}

Result<Receiver::Round> Receiver::begin_round(const Call& call, const Uuid& sender) {
  if (XLFS_TRY(sealer_of(call)) != sender || !wiring_.find_link(sender)) return not_a_peer();
  Round round{HistoryCache(store_), {}, {}, site_.terms.standing()};
  const SiteStanding& own = round.own;
  if (term_of_caller(call.request) != own.term) {
    return Error(ErrorCode::kBusy,
                 "a site has been promoted, and one of the two has yet to hear of it");
  }
  // If the opener has left the group, any site that had followed it stands in.
  const bool stands_in =
      !own.opener.is_nil() && !own.is_rewinding && !wiring_.find_link(own.opener);
  round.is_opener_third_site = sender != own.opener && wiring_.find_link(own.opener);
  if (own.opener == store_.deployment_id() || stands_in)
    round.judge.emplace(store_, wiring_.inbound, site_.clock, own.term);
  return round;
}

bool Receiver::is_bound_by_term(const Entry& entry, const Round& round) const {
  return !round.own.opener.is_nil() && is_of_older_term(entry, round.own.term) &&
         !site_.is_exempt(entry.bucket);
}

Result<http::Response> Receiver::receive_questions(const Call& call) {
  const wire::Offer offer = XLFS_TRY(wire::decode_offer(call.body));
  const auto term_kept = site_.terms.keep();
  Round round = XLFS_TRY(begin_round(call, offer.sender));
  if (!round.judge) return Error(ErrorCode::kBusy, "this site is not the judge of its term");
  std::vector<KeyScope> directories;
  for (const Entry& entry : offer.entries) {
    if (entry.key.ends_with('/')) directories.push_back({entry.bucket, entry.key});
  }
  const auto lease = XLFS_TRY(wiring_.fence.lease(std::move(directories)));
  Batch corrections{.writer = Writer::kPeer, .note = std::string(kPassedOnNote)};
  std::vector<Answer> answers;
  for (const Entry& entry : offer.entries) {
    const auto held = round.histories.of({entry.bucket, entry.key});
    Answer& answer = answers.emplace_back();
    if (!is_bound_by_term(entry, round)) continue;
    if (held.is(ErrorCode::kCorrupt)) {
      if (!round.judge->had_arrived(entry)) answer.kind = Answer::Kind::kStranded;
      continue;
    }
    if (held.is(ErrorCode::kNoSuchBucket)) {
      answer.kind = Answer::Kind::kStranded;
      continue;
    }
    if (!held) return held.error();
    answer.kind = XLFS_TRY(round.judge->judge(entry, **held, corrections.operations));
  }
  if (!corrections.operations.empty()) XLFS_TRY(store_.commit(std::move(corrections)));
  http::Response response{.body = wire::encode(answers)};
  response.headers.add(wire::kJudgesBatchHeader,
                       concat(static_cast<uint64_t>(site_.cuts.refresh().last_change)));
  return response;
}

Tally Receiver::received() {
  const std::lock_guard lock(mutex_);
  return received_;
}

PartPtr Receiver::waiting_part(const PartId& id) {
  const std::lock_guard lock(mutex_);
  const auto found = waiting_.find(id);
  if (found == waiting_.end()) return nullptr;
  found->second.used_at = steady_now();
  return found->second.part;
}

Result<void> Receiver::keep_waiting(const PartPtr& part) {
  const std::lock_guard lock(mutex_);
  if (waiting_.size() >= kMaxWaitingParts) {
    return Error(ErrorCode::kBusy, "too many parts are waiting for their versions");
  }
  waiting_[part->id()] = {part, steady_now()};
  return {};
}

void Receiver::drop_waiting(std::chrono::seconds age) {
  const auto cutoff = steady_now() - age;
  const std::lock_guard lock(mutex_);
  std::erase_if(waiting_, [&](const auto& entry) { return entry.second.used_at < cutoff; });
}

Result<http::Response> Receiver::receive_part(Call& call) {
  XLFS_TRY(sealer_of(call));
  const auto id = Uuid::parse(call.parameter("id"));
  const auto like = Uuid::parse(call.parameter("like"));
  const uint64_t size_bytes = XLFS_TRY(plain_size_in(call, kMaxObjectBytes));
  if (!id || id->is_nil()) return invalid("a part needs an id");
  XLFS_TRY(store_.check_room(size_bytes, 1));
  StageOptions options{like ? waiting_part(PartId{*like}) : nullptr, PartId{*id}};
  if (const auto number = parse_integer<uint32_t>(call.parameter("encrypt"))) {
    options.encrypt = true;
    options.part_number = *number;
    options.key_name = Uuid::random().str();
  }
  wire::ExpandingReader body(call.payload);
  const PartPtr part = XLFS_TRY(stage_part(store_, body, size_bytes, options));
  XLFS_TRY(expect_end(body));
  XLFS_TRY(keep_waiting(part));
  return http::Response{};
}

// A part that cannot be opened counts as missing, and the peer then sends its bytes.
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
    const auto held = as_ciphertext(*opened);
    for (const PartPtr& part : held->version.patch ? folded_parts(*held) : held->parts) {
      if (wanted.erase(part->id()) > 0) known[part->id()] = part;
    }
  };
  const auto search = [&](std::string_view key) {
    if (wanted.empty()) return;
    const auto history = histories.of({entry.bucket, std::string(key)});
    if (!history) return;
    const auto is_wanted = [&](const PartInfo& part) { return wanted.contains(part.id); };
    // Only opening a patch shows its parts, so just the newest is looked at.
    bool has_tried_patch = false;
    for (const ObjectVersion& version : **history) {
      if (marks::is_hidden(version) || wanted.empty()) continue;
      if (version.patch ? !std::exchange(has_tried_patch, true)
                        : std::ranges::any_of(version.parts, is_wanted))
        take_from(key, version.id);
    }
  };
  for (const std::string& key : keys_with_bytes_of(entry)) search(key);
}

bool Receiver::find_bases(Entry& entry, bool encrypts, Round& round) {
  const auto find_in = [&](const std::string& key, const ContentId& base) {
    const auto history = round.histories.of({entry.bucket, key});
    if (!history) return false;
    const auto held = std::ranges::find_if(**history, [&](const ObjectVersion& version) {
      return !marks::is_hidden(version) && !version.delete_marker &&
             is_encrypted(version) == encrypts && content_of(version) == base;
    });
    if (held == (*history)->end()) return false;
    if (key == entry.key && held->stamp < entry.stamp &&
        (held->patch || held->size_bytes > kMaxInlineBytes))
      return true;
    auto opened = store_.open(entry.bucket, key, held->id);
    if (opened) entry.patch->sources.push_back(opened.take());
    return opened.ok();
  };
  const std::vector<std::string> keys = keys_with_bytes_of(entry);
  return std::ranges::all_of(entry.patch->bases, [&](const ContentId& base) {
    const auto planned = round.planned.find({{entry.bucket, entry.key}, base});
    return (planned != round.planned.end() && planned->second == encrypts) ||
           std::ranges::any_of(keys, [&](const std::string& key) { return find_in(key, base); });
  });
}

Result<Receiver::Plan> Receiver::plan_removal(const Entry& entry,
                                              std::span<const ObjectVersion> history,
                                              Round& round) {
  const ObjectVersion* successor = nullptr;
  auto held = history.begin();
  for (; held != history.end() && held->id != entry.id; ++held) {
    if (!marks::is_hidden(*held)) successor = &*held;
  }
  // Null versions share an id, so the stamp tells whether this is the one that was removed.
  if (held == history.end() || marks::is_hidden(*held) ||
      (entry.id.is_nil() && held->stamp > entry.stamp))
    return Plan();
  const bool is_stale = is_bound_by_term(entry, round);
  Plan plan{.is_passed_on = true};
  if (is_stale && successor == nullptr) {
    if (round.judge) XLFS_TRY(round.judge->judge(entry, history, plan.operations));
    return plan;
  }
  if (site_.deletion_check) XLFS_TRY(site_.deletion_check(entry.bucket, entry.key, entry.id));

  const bool is_retired = held->system.contains(keys::kCheckpoint) && successor != nullptr &&
                          successor->system.contains(keys::kReplaces);
  // A checkpoint of an earlier term stays, since a promotion may have started from it.
  if (is_retired && term_in(held->system) < round.own.term) return Plan();
  if (const auto origin =
          is_retired ? Uuid::parse(value_of(held->system, keys::kOrigin)) : std::nullopt) {
    RetiredCheckpoint checkpoint{entry.bucket,
                                 entry.key,
                                 entry.id,
                                 batch_at(*origin, *held).value_or(BatchId{}),
                                 batch_at(*origin, *successor).value_or(kNoBatch),
                                 *origin,
                                 time_in(entry.system, keys::kReplacedAt)};
    if (wiring_.past.needs(checkpoint) ||
        (checkpoint.replaced_at && store_.history_of(entry.bucket))) {
      wiring_.checkpoints.add({std::move(checkpoint)});
      return Plan();
    }
  }
  plan = {later_edits(entry, *held),
          !is_stale && must_pass_on(*held, is_retired, store_.peers(), entry.bucket)};
  const RemoveVersion removal{
      .bucket = entry.bucket,
      .key = entry.key,
      .id = entry.id,
      .tell_peers = plan.is_passed_on,
      // A hold or a longer retention that was set here, unknown to the sender, still stands.
      .bypass_governance = !edits::any_later(edits::times_in(held->system), entry.system),
      .retires_checkpoint = is_retired,
      .removed_at = time_in(entry.system, keys::kRemovedAt),
      .term = term_in(entry.system, keys::kRemovedInTerm)};
  // The lock that counts is the one after the sender's edits.
  std::vector<ObjectVersion> edited(history.begin(), held + 1);
  edits::merge(edited.back(), entry.user, entry.system);
  const Timestamp now = site_.clock.now();
  // A removal from before the present term destroys nothing, so keep the version in a shadow.
  const auto kept_for = is_stale ? now.time_since_epoch() : store_.history_of(entry.bucket);
  for (Operation& operation : XLFS_TRY(remove_but_keep(store_, removal, edited, kept_for, now))) {
    plan.operations.push_back(std::move(operation));
  }
  return plan;
}

Result<Receiver::Plan> Receiver::plan(Entry& entry, Round& round, Answer& answer) {
  XLFS_TRY(check_entry(entry));
  const auto read = round.histories.of({entry.bucket, entry.key});
  // Only the sender's current version can take the place of a history that is lost here.
  Plan plan{.replaces_damage = read.is(ErrorCode::kCorrupt) && entry.is_current};
  const auto strand = [&] {
    entry.key.insert(0, keys::kStrandedPrefix);
    set_term(entry.system, keys::kStrandedBy, round.own.term);
    return this->plan(entry, round, answer);
  };
  if (read.is(ErrorCode::kCorrupt) && round.judge && is_bound_by_term(entry, round) &&
      entry.kind != Entry::Kind::kRemoval && !round.judge->had_arrived(entry)) {
    return strand();
  }
  if (!read && !plan.replaces_damage) return read.error();
  const std::span<const ObjectVersion> history = read ? **read : std::span<const ObjectVersion>();
  if (entry.kind == Entry::Kind::kRemoval) return plan_removal(entry, history, round);

  const bool is_directory = entry.key.ends_with('/');
  const auto held = std::ranges::find(history, entry.id, &ObjectVersion::id);
  if (held != history.end() && entry.is_current && marks::is_hidden(*held) &&
      !round.own.opener.is_nil() && !round.judge &&
      term_in(held->system, keys::kRemovedInTerm) < round.own.term) {
    // The new term puts back what was removed here before it.
    plan.operations.emplace_back(RemoveVersion{.bucket = entry.bucket,
                                               .key = entry.key,
                                               .id = entry.id,
                                               .tell_peers = false,
                                               .only_if_hidden = true});
  } else if (held != history.end() && !is_directory &&
             (!entry.id.is_nil() || held->stamp >= entry.stamp)) {
    return Plan{later_edits(entry, *held)};
  }

  if (round.judge && read && is_bound_by_term(entry, round)) {
    plan.is_passed_on = true;
    const Answer::Kind ruling = XLFS_TRY(round.judge->judge(entry, history, plan.operations));
    if (is_directory) return plan;
    plan.is_passed_on = false;
    const auto is_newer = [&](const ObjectVersion& one) {
      return !marks::is_hidden(one) && one.stamp > entry.stamp;
    };
    // A sender asks for verdicts first, and sends stranded versions under their shadow keys. But a
    // resync offers every version, so such a version can still arrive here.
    if (ruling == Answer::Kind::kStranded || std::ranges::none_of(history, is_newer)) {
      return strand();
    }
  }
  // Only the opener knows whether an older state of a directory was ever part of its term.
  if (is_directory && is_bound_by_term(entry, round) && round.is_opener_third_site) return Plan();
  if (is_bound_by_term(entry, round)) {
    set_term(entry.system, keys::kJoinedIn, round.own.term);
    XLFS_TRY(detach_lacking(store_, entry, history));
  }
  if (entry.kind == Entry::Kind::kDeleteMarker) {
    if (site_.deletion_check) XLFS_TRY(site_.deletion_check(entry.bucket, entry.key, std::nullopt));
    plan.operations.emplace_back(DeleteKey{entry.bucket, entry.key, entry.stamp, entry.system,
                                           Replica{entry.id, entry.stamp}});
    return plan;
  }
  return plan_version(entry, round, answer, std::move(plan));
}

Result<Receiver::Plan> Receiver::plan_version(Entry& entry, Round& round, Answer& answer,
                                              Plan plan) {
  const bool encrypts = entry.system.contains(wire::kEncryptedKey) ||
                        (XLFS_TRY(store_.bucket(entry.bucket)).encrypts &&
                         !entry.key.starts_with(keys::kRecordPrefix));
  if (entry.patch && !find_bases(entry, encrypts, round)) {
    answer.kind = Answer::Kind::kBaseMissing;
    return Plan();
  }
  Parts& known = round.known;
  find_parts(entry, round.histories, known);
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
    uint64_t missing_bytes = 0;
    for (const size_t index : answer.missing) missing_bytes += entry.parts[index].info.size_bytes;
    Result<void> room;
    if (missing_bytes > kLeastCheckedBytes)
      room = store_.check_room(missing_bytes, answer.missing.size());
    if (room.is(ErrorCode::kNoSpace)) {
      // The parts that have arrived would only take room from other versions.
      const std::lock_guard lock(mutex_);
      for (const wire::PartEntry& part : entry.parts) waiting_.erase(part.info.id);
      answer = {Answer::Kind::kNoRoom, room.error().message};
      return Plan();
    }
    answer.kind = Answer::Kind::kPartsMissing;
    // The missing parts will ask to be laid out like the first one that was found.
    const auto first =
        std::ranges::find_if(put.parts, [](const PartPtr& part) { return !part->id().is_nil(); });
    if (first != put.parts.end()) XLFS_TRY(keep_waiting(*first));
    return Plan();
  }
  put.encrypt = entry.system.erase(std::string(wire::kEncryptedKey)) > 0;
  put.user = std::move(entry.user);
  put.system = std::move(entry.system);
  put.replica = {entry.id, entry.stamp};
  put.content = entry.content;
  put.patch = entry.patch;
  plan.adds_checkpoint = put.system.contains(keys::kCheckpoint);
  ObjectVersion added{.content = entry.content};
  for (const wire::PartEntry& part : entry.parts)
    added.size_bytes += added.parts.emplace_back(part.info).size_bytes;
  if (entry.patch || added.size_bytes > kMaxInlineBytes)
    round.planned[{{entry.bucket, entry.key}, content_of(added)}] = encrypts;
  plan.operations.emplace_back(std::move(put));
  return plan;
}

Result<void> Receiver::commit(std::span<const Entry> entries, std::span<const Plan> plans) {
  Batch batch{Writer::kPeer};
  Batch passed_on{.writer = Writer::kPeer, .note = std::string(kPassedOnNote)};
  std::vector<KeyScope> scopes;
  for (size_t i = 0; i < entries.size(); ++i) {
    const Plan& plan = plans[i];
    if (plan.operations.empty()) continue;
    Batch& chosen = plan.is_passed_on ? passed_on : batch;
    chosen.operations.insert(chosen.operations.end(), plan.operations.begin(),
                             plan.operations.end());
    chosen.replaces_damage = chosen.replaces_damage || plan.replaces_damage;
    // A program on the sender may be waiting in fsync.
    chosen.is_urgent = chosen.is_urgent || plan.adds_checkpoint;
    scopes.push_back({entries[i].bucket, entries[i].key});
  }
  if (scopes.empty()) return {};
  const auto lease = XLFS_TRY(wiring_.fence.lease(std::move(scopes)));
  for (Batch* one : {&batch, &passed_on}) {
    if (!one->operations.empty()) XLFS_TRY(store_.commit(std::move(*one)));
  }
  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i < entries.size(); ++i) {
    if (plans[i].operations.empty()) continue;
    ++received_.count;
    for (const wire::PartEntry& part : entries[i].parts) {
      waiting_.erase(part.info.id);
      received_.size_bytes += part.info.size_bytes;
    }
  }
  has_received_.notify_all();
  return {};
}

Result<http::Response> Receiver::receive_versions(const Call& call) {
  XLFS_TRY(sealer_of(call));
  const uint64_t plain_bytes = XLFS_TRY(plain_size_in(call, wire::kMaxMessageBytes));
  wire::Offer offer = XLFS_TRY(wire::decode_offer(XLFS_TRY(wire::expand(call.body, plain_bytes))));
  const auto term_kept = site_.terms.keep();
  Round round = XLFS_TRY(begin_round(call, offer.sender));
  const std::span<Entry> entries(offer.entries);
  std::vector<Answer> answers(entries.size());
  std::vector<Plan> plans(entries.size());
  // A directory's states can be stored only in their order, so each shares the refusal of the last.
  const auto follows_refusal = [&](size_t i) {
    const bool follows = i > 0 && answers[i - 1].kind == Answer::Kind::kRefused &&
                         entries[i].key.ends_with('/') && entries[i].key == entries[i - 1].key &&
                         entries[i].bucket == entries[i - 1].bucket;
    if (follows) answers[i] = answers[i - 1];
    return follows;
  };
  for (size_t i = 0; i < entries.size(); ++i) {
    if (follows_refusal(i)) continue;
    auto planned = plan(entries[i], round, answers[i]);
    if (planned) {
      plans[i] = planned.take();
    } else {
      answers[i] = refusal(planned.error());
    }
  }
  if (const auto together = commit(entries, plans); !together) {
    if (together.is(ErrorCode::kNoQuorum, ErrorCode::kUnavailable)) {
      return together.error();
    }
    // One bad entry fails its batch, and must not take the others with it.
    for (size_t i = 0; i < entries.size(); ++i) {
      if (follows_refusal(i)) continue;
      const auto alone = commit(entries.subspan(i, 1), {&plans[i], 1});
      if (!alone) answers[i] = refusal(alone.error());
    }
  }
  return http::Response{.body = wire::encode(answers)};
}

}  // namespace xlfs
