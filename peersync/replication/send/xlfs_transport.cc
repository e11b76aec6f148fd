#include <algorithm>
#include <set>

#include "engine/meta/customer_seal.h"
#include "peersync/replication/send/part_uploads.h"
#include "peersync/replication/send/transport.h"
#include "peersync/replication/send/version_forms.h"
#include "peersync/replication/wire/compression.h"
#include "peersync/replication/wire/wire.h"

namespace xlfs {
namespace {

using wire::Answer;

// Up to this much of a version travels inside an offer.
constexpr uint64_t kInlineBytes = kMiB;
// The pack of a patch is always new to the peer, so more of it does.
constexpr uint64_t kInlinePackBytes = 4 * kMiB;
constexpr uint64_t kOfferBytes = 4 * kMiB;
constexpr size_t kOfferEntries = 512;
// Each offer costs the peer a flush, so shares that weigh less than this are slower.
constexpr uint64_t kLeastShareBytes = 2 * kMiB;
// Storing a version costs the peer as much as this many more bytes of it would.
constexpr uint64_t kVersionWeightBytes = 16 * kKiB;
constexpr int kMaxFruitlessOffers = 3;

// A shipment that the peer has not accepted yet.
struct Attempt {
  Shipment* shipment;
  // The parts that the peer lacks. Absent until the peer has answered.
  std::optional<std::set<PartId>> missing;
  uint64_t missing_bytes = 0;
  int fruitless_offers = 0;
  // Keeps the version open, so that a long transfer ends even if the version is replaced meanwhile.
  std::optional<VersionForms> forms;
  // How the version is being offered. Until it has been opened, that is by the ids of its parts.
  std::optional<VersionForm> form;
  // Whether an earlier version of its key was still on its way when this one was offered.
  bool followed_another = false;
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
  Exchange(LinkContext& link, Pace pace) : link_(link), pace_(pace) {
    // Under a bandwidth limit offers are small, so that versions show on the peer as they go.
    if (peer_.bandwidth() != 0) most_offer_bytes_ = std::min(kOfferBytes, peer_.bandwidth() / 4);
  }

  void run(std::span<Shipment> shipments) {
    std::vector<Attempt> attempts;
    for (Shipment& shipment : shipments) {
      Attempt& attempt = attempts.emplace_back(Attempt{&shipment});
      // A checkpoint is replaced within a second or two, which may be before its turn.
      if (!shipment.is_removal && shipment.version.system.contains(keys::kCheckpoint))
        std::ignore = open(attempt);
    }
    while (!attempts.empty()) {
      uploads_.emplace(link_);
      last_offered_ = nullptr;
      for (Attempt& attempt : attempts) add(std::move(attempt));
      flush();
      attempts = std::exchange(unfinished_, {});
    }
  }

 private:
  static bool has_same_key(const Shipment* a, const Shipment& b) {
    return a != nullptr && a->key == b.key && a->bucket == b.bucket;
  }

  void add(Attempt attempt) {
    Shipment& shipment = *attempt.shipment;
    auto entry = broken_ ? *broken_ : prepare(attempt);
    if (!entry) return shipment.fail(entry.error());
    if (!*entry) return leave_to_slow_lane(shipment);
    attempt.followed_another = has_same_key(std::exchange(last_offered_, &shipment), shipment);
    offer_bytes_ += weight_of(**entry);
    offer_.entries.push_back(std::move(**entry));
    offered_.push_back(std::move(attempt));
    if (offer_bytes_ >= most_offer_bytes_ || offered_.size() >= kOfferEntries) flush();
  }

  void leave_to_slow_lane(Shipment& shipment) {
    shipment.outcome = Shipment::Outcome::kTooSlow;
    slow_keys_.insert({shipment.bucket, shipment.key});
  }

  Result<void> open(Attempt& attempt) {
    if (!attempt.forms)
      attempt.forms.emplace(store_, *attempt.shipment,
                            XLFS_TRY(open_shipment(store_, *attempt.shipment)));
    return {};
  }

  // Gives nothing if the version must be left to the slow lane.
  Result<std::optional<wire::Entry>> prepare(Attempt& attempt) {
    const Shipment& shipment = *attempt.shipment;
    wire::Entry entry = wire::entry_for(shipment.bucket, shipment.key, shipment.version);
    entry.is_current = shipment.is_current;
    // A removal keeps its metadata, which may say that a lock was lifted first.
    if (shipment.is_removal) {
      entry.kind = wire::Entry::Kind::kRemoval;
      entry.parts.clear();
      entry.system.erase(std::string(kAsCiphertext));
    }
    const bool plainly_new = !shipment.shares_parts && !shipment.is_resent &&
                             shipment.version.size_bytes <= kInlineBytes;
    // The peer most likely has a version that is resent, and then never looks at its parts.
    const bool needs_form =
        attempt.missing || plainly_new || (shipment.known && !shipment.is_resent);
    if (entry.parts.empty() || !needs_form) return entry;
    if (shipment.known && slow_keys_.contains({shipment.bucket, shipment.key})) return std::nullopt;

    XLFS_TRY(open(attempt));
    if (!attempt.form) {
      attempt.form = XLFS_TRY(attempt.forms->next(pace_));
      if (!attempt.form) return std::nullopt;
      // What the peer lacked of another form says nothing of this one.
      if (shipment.known) {
        attempt.missing.reset();
        attempt.missing_bytes = 0;
      }
    }
    const VersionForm& form = *attempt.form;
    const bool uploads = attempt.missing_bytes > kInlineBytes;
    entry.patch = form.patch;
    entry.parts.clear();
    for (size_t i = 0; i < form.parts.size(); ++i) {
      const PartInfo& info = form.infos[i];
      wire::PartEntry& part = entry.parts.emplace_back(wire::PartEntry{info});
      const bool is_small_pack =
          form.patch && i + 1 == form.parts.size() && info.size_bytes <= kInlinePackBytes;
      const bool is_wanted =
          attempt.missing ? !uploads && attempt.missing->contains(info.id) : plainly_new;
      if (is_small_pack || (is_wanted && !info.id.is_nil()))
        XLFS_TRY(form.parts[i]->read(0, part.bytes.emplace(info.size_bytes, '\0')));
    }
    if (uploads) uploads_->add(shipment, form, *attempt.missing);
    // A small version is opened again if need be, so that an offer's are not all in memory twice.
    if (!uploads && !shipment.known && !shipment.version.system.contains(keys::kCheckpoint)) {
      attempt.form.reset();
      attempt.forms.reset();
    }
    return entry;
  }

  // A version with a part that did not arrive is taken out of the offer.
  void send_parts() {
    const PartUploads::Failures failures = uploads_->send();
    if (failures.empty()) return;
    std::vector<Attempt> attempts = std::exchange(offered_, {});
    std::vector<wire::Entry> entries = std::exchange(offer_.entries, {});
    for (size_t i = 0; i < attempts.size(); ++i) {
      if (const auto failure = failures.find(attempts[i].shipment); failure != failures.end()) {
        attempts[i].shipment->fail(failure->second);
      } else {
        offered_.push_back(std::move(attempts[i]));
        offer_.entries.push_back(std::move(entries[i]));
      }
    }
  }

  // Moves the bytes of the parts into the request, so that only one copy waits for the answer.
  http::ClientRequest offer_request() {
    const std::string plain = wire::encode(offer_);
    for (wire::Entry& entry : offer_.entries) {
      for (wire::PartEntry& part : entry.parts) part.bytes.reset();
    }
    http::ClientRequest request{
        .method = "POST",
        .path = std::string(wire::kVersionsPath),
        .query = {{std::string(wire::kPlainSizeParameter), concat(plain.size())}},
        .body = wire::compress(plain),
        .stall_timeout = 2min};
    set_term_headers(request.headers, offered_.front().shipment->standing);
    return request;
  }

  Result<std::vector<Answer>> send_offer() {
    const auto reply = XLFS_TRY(peer_.call(offer_request(), PeerClient::Content::kData));
    auto answers = XLFS_TRY(wire::decode_answers(reply.body));
    if (answers.size() == offered_.size()) return answers;
    return invalid("the peer did not answer for every version");
  }

  void flush() {
    send_parts();
    offer_bytes_ = 0;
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
      case Answer::Kind::kBaseMissing:
        if (!entry.patch)
          return shipment.fail(invalid("the peer asks for the base of a version that has none"));
        // The base may only be late, if it was on its way too.
        if (!attempt.followed_another) attempt.form.reset();
        unfinished_.push_back(std::move(attempt));
        return;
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
      leave_to_slow_lane(shipment);
    } else if (attempt.missing_bytes >= before &&
               ++attempt.fruitless_offers > kMaxFruitlessOffers) {
      shipment.fail({ErrorCode::kIo, "the peer keeps losing the parts that it is sent"});
    } else {
      unfinished_.push_back(std::move(attempt));
    }
  }

  LinkContext& link_;
  LocalStore& store_ = link_.site.store;
  PeerClient& peer_ = *link_.client;
  const Pace pace_;
  wire::Offer offer_{store_.deployment_id()};
  uint64_t offer_bytes_ = 0;
  uint64_t most_offer_bytes_ = kOfferBytes;
  // One for each entry of the offer.
  std::vector<Attempt> offered_;
  std::vector<Attempt> unfinished_;
  // Made anew each time that the unfinished attempts are offered.
  std::optional<PartUploads> uploads_;
  // The shipment that was offered last in this pass, and the keys that need the slow lane.
  const Shipment* last_offered_ = nullptr;
  std::set<Place> slow_keys_;
  std::optional<Error> broken_;
};

}  // namespace

void ship_to_xlfs(LinkContext& link, std::span<Shipment> shipments, Pace pace) {
  const size_t workers = pace == Pace::kQuick ? link.site.settings.workers.load() : 1;
  const auto weight = [](const Shipment& shipment) {
    const uint64_t size_bytes = shipment.is_removal ? 0 : bytes_to_send(shipment.version);
    return kVersionWeightBytes + (size_bytes <= kInlineBytes ? size_bytes : 0);
  };
  uint64_t total = 0;
  for (const Shipment& shipment : shipments) total += weight(shipment);
  const uint64_t least = std::max(kLeastShareBytes, (total + workers - 1) / workers);
  send_in_parallel(link, split_between_keys(shipments, least, weight), workers,
                   [&](std::span<Shipment> share) { Exchange(link, pace).run(share); });
}

}  // namespace xlfs
