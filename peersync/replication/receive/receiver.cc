#include "peersync/replication/receive/receiver.h"

#include <algorithm>

#include "peersync/protocol/part_streams.h"
#include "peersync/replication/wire/compression.h"
#include "peersync/replication/wire/pairing.h"

namespace xlfs {
namespace {

using wire::Answer;
using wire::Entry;

constexpr auto kProposalPatience = 500ms;

Result<uint64_t> plain_size_in(const Call& call, uint64_t limit) {
  const auto size = parse_integer<uint64_t>(call.parameter(wire::kPlainSizeParameter));
  if (size && *size > 0 && *size <= limit) return *size;
  return invalid("a compressed body needs its plain size, of at most ", limit, " bytes");
}

Error not_a_peer() {
  return Error(ErrorCode::kAccessDenied, "the sender is not a peer of this site");
}

Answer refusal(const Error& error) {
  return {
      error.code == ErrorCode::kNoSuchBucket ? Answer::Kind::kNoSuchBucket : Answer::Kind::kRefused,
      error.message};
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

Result<OfferPlanner> Receiver::planner_for(const Call& call, const Uuid& sender) {
  if (XLFS_TRY(sealer_of(call)) != sender || !wiring_.find_link(sender)) return not_a_peer();
  OfferPlanner::Position position{site_.terms.standing()};
  const SiteStanding& own = position.own;
  if (term_of_caller(call.request) != own.term) {
    return Error(ErrorCode::kBusy,
                 "a site has been promoted, and one of the two has yet to hear of it");
  }
  // If the opener has left the group, any site that had followed it stands in.
  const bool stands_in =
      !own.opener.is_nil() && !own.is_rewinding && !wiring_.find_link(own.opener);
  position.is_opener_third_site = sender != own.opener && wiring_.find_link(own.opener);
  if (own.opener == store_.deployment_id() || stands_in)
    position.judge.emplace(store_, wiring_.inbound, site_.clock, own.term);
  return OfferPlanner(site_, wiring_.past, wiring_.checkpoints, waiting_, std::move(position));
}

Result<http::Response> Receiver::receive_questions(const Call& call) {
  const wire::Offer offer = XLFS_TRY(wire::decode_offer(call.body));
  const auto term_kept = site_.terms.keep();
  OfferPlanner planner = XLFS_TRY(planner_for(call, offer.sender));
  if (!planner.is_judge()) return Error(ErrorCode::kBusy, "this site is not the judge of its term");
  std::vector<KeyScope> directories;
  for (const Entry& entry : offer.entries) {
    if (entry.key.ends_with('/')) directories.push_back({entry.bucket, entry.key});
  }
  const auto lease = XLFS_TRY(wiring_.fence.lease(std::move(directories)));
  Batch corrections{.writer = Writer::kPeer, .note = std::string(kPassedOnNote)};
  std::vector<Answer> answers;
  for (const Entry& entry : offer.entries) {
    const Answer::Kind verdict = XLFS_TRY(planner.verdict_on(entry, corrections.operations));
    answers.push_back({verdict});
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

Result<http::Response> Receiver::receive_part(Call& call) {
  XLFS_TRY(sealer_of(call));
  const auto id = Uuid::parse(call.parameter("id"));
  const auto like = Uuid::parse(call.parameter("like"));
  const uint64_t size_bytes = XLFS_TRY(plain_size_in(call, kMaxObjectBytes));
  if (!id || id->is_nil()) return invalid("a part needs an id");
  XLFS_TRY(store_.check_room(size_bytes, 1));
  StageOptions options{like ? waiting_.find(PartId{*like}) : nullptr, PartId{*id}};
  if (const auto number = parse_integer<uint32_t>(call.parameter("encrypt"))) {
    options.encrypt = true;
    options.part_number = *number;
    options.key_name = Uuid::random().str();
  }
  wire::ExpandingReader body(call.payload);
  const PartPtr part = XLFS_TRY(stage_part(store_, body, size_bytes, options));
  XLFS_TRY(expect_end(body));
  XLFS_TRY(waiting_.add(part));
  return http::Response{};
}

Result<void> Receiver::commit(std::span<const Entry> entries, std::span<const EntryPlan> plans) {
  Batch batch{Writer::kPeer};
  Batch passed_on{.writer = Writer::kPeer, .note = std::string(kPassedOnNote)};
  std::vector<KeyScope> scopes;
  for (size_t i = 0; i < entries.size(); ++i) {
    const EntryPlan& plan = plans[i];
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
      waiting_.remove(part.info.id);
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
  OfferPlanner planner = XLFS_TRY(planner_for(call, offer.sender));
  const std::span<Entry> entries(offer.entries);
  std::vector<Answer> answers(entries.size());
  std::vector<EntryPlan> plans(entries.size());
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
    auto planned = planner.plan(entries[i], answers[i]);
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
