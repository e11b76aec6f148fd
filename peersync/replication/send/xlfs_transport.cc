#include <algorithm>
#include <set>

#include "peersync/protocol/part_streams.h"
#include "peersync/replication/send/transport.h"
#include "peersync/replication/wire/wire.h"

namespace xlfs {
namespace {

using wire::Answer;

// Up to this much of a version travels inside an offer.
constexpr uint64_t kInlineBytes = kMiB;
constexpr uint64_t kOfferBytes = 8 * kMiB;
constexpr size_t kOfferEntries = 512;
// Each offer costs the peer a flush, so smaller shares are slower.
constexpr size_t kLeastPerWorker = 128;
// Offering a version again keeps the peer from dropping the parts that it has so far.
constexpr auto kOfferAgainAfter = 5min;
constexpr int kMaxFruitlessOffers = 3;

// A shipment that the peer has not accepted yet.
struct Attempt {
  Shipment* shipment;
  // The parts that the peer lacks. Absent until the peer has answered.
  std::optional<std::set<PartId>> missing;
  uint64_t missing_bytes = 0;
  int fruitless_offers = 0;
  // Keeps the version open, so that a long transfer ends even if the version is replaced meanwhile.
  std::shared_ptr<const OpenVersion> pinned;
};

uint64_t weight_of(const wire::Entry& entry) {
  uint64_t bytes = entry.key.size();
  for (const auto& field : entry.user) bytes += field.first.size() + field.second.size();
  for (const auto& field : entry.system) bytes += field.first.size() + field.second.size();
  for (const wire::PartEntry& part : entry.parts)
    bytes += 32 + (part.bytes ? part.bytes->size() : 0);
  return bytes;
}

// Offers every version by the ids of its parts, with the bytes if they are few, and then supplies
// what the peer says it lacks.
class Exchange {
 public:
  Exchange(LocalStore& store, PeerClient& peer, Pace pace)
      : store_(store), peer_(peer), pace_(pace) {
    // Under a bandwidth limit offers are small, so that versions show on the peer as they go.
    if (peer.bandwidth() != 0) most_offer_bytes_ = std::min(kOfferBytes, peer.bandwidth() / 4);
  }

  void run(std::span<Shipment> shipments) {
    std::vector<Attempt> attempts;
    for (Shipment& shipment : shipments) attempts.push_back({&shipment});
    while (!attempts.empty()) {
      uploaded_.clear();
      round_began_ = steady_now();
      for (Attempt& attempt : attempts) add(std::move(attempt));
      flush();
      attempts = std::exchange(unfinished_, {});
    }
  }

 private:
  void add(Attempt attempt) {
    auto entry = broken_ ? *broken_ : prepare(attempt);
    if (!entry) return attempt.shipment->fail(entry.error());
    offer_bytes_ += weight_of(*entry);
    offer_.entries.push_back(entry.take());
    offered_.push_back(std::move(attempt));
    if (offer_bytes_ >= most_offer_bytes_ || offered_.size() >= kOfferEntries) flush();
  }

  Result<wire::Entry> prepare(Attempt& attempt) {
    const Shipment& shipment = *attempt.shipment;
    wire::Entry entry = wire::entry_for(shipment.bucket, shipment.key, shipment.version);
    entry.is_current = shipment.is_current;
    // A removal keeps its metadata, which may say that a lock was lifted first.
    if (shipment.is_removal) {
      entry.kind = wire::Entry::Kind::kRemoval;
      entry.parts.clear();
    }
    const bool plainly_new = !shipment.shares_parts && !shipment.is_resent &&
                             shipment.version.size_bytes <= kInlineBytes;
    if (entry.parts.empty() || (!attempt.missing && !plainly_new)) return entry;

    auto opened = attempt.pinned;
    if (!opened) opened = XLFS_TRY(open_shipment(store_, shipment));
    if (attempt.missing_bytes > kInlineBytes) {
      attempt.pinned = opened;
      XLFS_TRY(upload_missing(*opened, *attempt.missing));
      return entry;
    }
    auto next = entry.parts.begin();
    for (const PartPtr& part : opened->parts) {
      if (part->size_bytes() == 0) continue;
      if (next == entry.parts.end() || next->info.size_bytes != part->size_bytes()) {
        return Error(ErrorCode::kCorrupt, "the version's parts differ from its metadata");
      }
      const PartId& id = next->info.id;
      if (!id.is_nil() && (!attempt.missing || attempt.missing->contains(id))) {
        XLFS_TRY(part->read(0, next->bytes.emplace(part->size_bytes(), '\0')));
      }
      ++next;
    }
    return entry;
  }

  Result<void> upload_missing(const OpenVersion& opened, const std::set<PartId>& missing) {
    const std::vector<PartInfo>& parts = opened.version.parts;
    const auto present = std::ranges::find_if(parts, [&](const PartInfo& part) {
      return part.size_bytes > 0 && !part.id.is_nil() && !missing.contains(part.id);
    });
    std::optional<PartId> like;
    if (present != parts.end()) like = present->id;
    for (size_t i = 0; i < parts.size(); ++i) {
      if (!missing.contains(parts[i].id)) continue;
      if (!uploaded_.contains(parts[i].id)) XLFS_TRY(upload(opened, i, like));
      like = like.value_or(parts[i].id);
      if (steady_now() - round_began_ > kOfferAgainAfter) break;
    }
    return {};
  }

  Result<void> upload(const OpenVersion& opened, size_t index, const std::optional<PartId>& like) {
    const PartPtr& part = opened.parts[index];
    const auto& [number, size_bytes, id] = opened.version.parts[index];
    PartsReader bytes({part}, {0, part->size_bytes()});
    http::ClientRequest request{.method = "PUT",
                                .path = std::string(wire::kPartPath),
                                .query = {{"id", id.str()}},
                                .stream = &bytes,
                                .stream_bytes = part->size_bytes()};
    if (like) request.query["like"] = like->str();
    if (is_encrypted(opened.version)) {
      const bool is_multipart =
          value_of(opened.version.user, keys::kEtag).find('-') != std::string_view::npos;
      request.query["encrypt"] = concat(is_multipart ? number : 0);
    }
    XLFS_TRY(peer_.call(std::move(request), PeerClient::Content::kData));
    uploaded_.insert(id);
    return {};
  }

  Result<std::vector<Answer>> send_offer() {
    http::ClientRequest request{.method = "POST",
                                .path = std::string(wire::kVersionsPath),
                                .body = wire::encode(offer_),
                                .stall_timeout = 2min};
    set_term_headers(request.headers, offered_.front().shipment->standing);
    const auto reply = XLFS_TRY(peer_.call(std::move(request), PeerClient::Content::kData));
    auto answers = XLFS_TRY(wire::decode_answers(reply.body));
    if (answers.size() == offered_.size()) return answers;
    return invalid("the peer did not answer for every version");
  }

  void flush() {
    if (offered_.empty()) return;
    const auto answers = send_offer();
    if (answers.is(ErrorCode::kUnavailable, ErrorCode::kTimedOut)) {
      broken_ = answers.error();
    }
    for (size_t i = 0; i < offered_.size(); ++i) {
      if (answers) {
        take_answer(offered_[i], offer_.entries[i], (*answers)[i]);
      } else {
        offered_[i].shipment->fail(answers.error());
      }
    }
    offered_.clear();
    offer_.entries.clear();
    offer_bytes_ = 0;
  }

  void take_answer(Attempt& attempt, const wire::Entry& entry, const Answer& answer) {
    Shipment& shipment = *attempt.shipment;
    switch (answer.kind) {
      case Answer::Kind::kStored:
        shipment.outcome = Shipment::Outcome::kDelivered;
        return;
      case Answer::Kind::kNoSuchBucket:
        return shipment.fail({ErrorCode::kNoSuchBucket, answer.reason});
      case Answer::Kind::kNoRoom:
        return shipment.fail(
            {ErrorCode::kTooLarge, "the peer has no room for it: ", answer.reason});
      case Answer::Kind::kGone:
      case Answer::Kind::kStranded:
      case Answer::Kind::kRefused:
        return shipment.fail({ErrorCode::kIo, "the peer refused it: ", answer.reason});
      case Answer::Kind::kPartsMissing:
        break;
    }
    const uint64_t before = std::exchange(attempt.missing_bytes, 0);
    attempt.missing.emplace();
    for (const size_t index : answer.missing) {
      if (index < entry.parts.size() &&
          attempt.missing->insert(entry.parts[index].info.id).second) {
        attempt.missing_bytes += entry.parts[index].info.size_bytes;
      }
    }
    if (pace_ == Pace::kQuick && attempt.missing_bytes > kInlineBytes) {
      shipment.outcome = Shipment::Outcome::kTooSlow;
    } else if (attempt.missing_bytes >= before &&
               ++attempt.fruitless_offers > kMaxFruitlessOffers) {
      shipment.fail({ErrorCode::kIo, "the peer keeps losing the parts that it is sent"});
    } else {
      unfinished_.push_back(std::move(attempt));
    }
  }

  LocalStore& store_;
  PeerClient& peer_;
  const Pace pace_;
  wire::Offer offer_{store_.deployment_id()};
  uint64_t offer_bytes_ = 0;
  uint64_t most_offer_bytes_ = kOfferBytes;
  // One for each entry of the offer.
  std::vector<Attempt> offered_;
  std::vector<Attempt> unfinished_;
  std::set<PartId> uploaded_;
  SteadyTime round_began_;
  std::optional<Error> broken_;
};

}  // namespace

void ship_to_xlfs(LinkContext& link, std::span<Shipment> shipments, Pace pace) {
  const size_t workers = pace == Pace::kQuick ? link.site.settings.workers.load() : 1;
  const size_t least = std::max(kLeastPerWorker, (shipments.size() + workers - 1) / workers);
  share_out(link, shipments, least, workers, [&](std::span<Shipment> share) {
    Exchange(link.site.store, *link.client, pace).run(share);
  });
}

}  // namespace xlfs
