#include "peersync/replication/send/part_uploads.h"

#include <algorithm>

#include "engine/meta/customer_seal.h"
#include "peersync/replication/wire/compression.h"
#include "peersync/replication/wire/wire.h"

namespace xlfs {
namespace {

// Offering a version again keeps the peer from dropping the parts that it has so far.
constexpr auto kOfferAgainAfter = 5min;
// If the leaders take this long, more connections would only delay each other and the next offer.
constexpr auto kSlowLinkAfter = 30s;

// A pack that came inside an offer does not wait on the peer, so no part can be laid out like it.
bool is_kept_by_peer(const PartId& id, const VersionForm& form) {
  return !form.patch || id != form.infos.back().id;
}

}  // namespace

void PartUploads::add(const Shipment& shipment, const VersionForm& form,
                      const std::set<PartId>& missing) {
  const auto present = std::ranges::find_if(form.infos, [&](const PartInfo& part) {
    return !part.id.is_nil() && !missing.contains(part.id);
  });
  std::optional<PartId> like;
  if (present != form.infos.end()) like = present->id;
  bool is_first = true;
  for (size_t i = 0; i < form.infos.size(); ++i) {
    const PartInfo& info = form.infos[i];
    if (!missing.contains(info.id)) continue;
    if (queued_.insert(info.id).second) {
      (std::exchange(is_first, false) ? leaders_ : followers_)
          .push_back({&shipment, info, form.parts[i], like});
    }
    if (!like || !is_kept_by_peer(*like, form)) like = info.id;
  }
}

PartUploads::Failures PartUploads::send() {
  Failures failures;
  std::mutex mutex;
  const auto attempt = [&](const Upload& one) {
    std::unique_lock lock(mutex);
    if (failures.contains(one.shipment)) return;
    lock.unlock();
    const Result<void> sent = upload(one);
    lock.lock();
    if (!sent) failures.emplace(one.shipment, sent.error());
  };
  link_.upload_helpers.run_all(leaders_.size(), [&](size_t i) {
    attempt(leaders_[i]);
    return true;
  });
  ThreadPool no_helpers(0);
  ThreadPool& helpers = steady_now() - began_ < kSlowLinkAfter ? link_.upload_helpers : no_helpers;
  helpers.run_all(followers_.size(), [&](size_t i) {
    if (steady_now() - began_ > kOfferAgainAfter) return false;
    attempt(followers_[i]);
    return true;
  });
  leaders_.clear();
  followers_.clear();
  return failures;
}

Result<void> PartUploads::upload(const Upload& one) {
  wire::CompressingReader bytes = XLFS_TRY(wire::CompressingReader::open(one.part));
  http::ClientRequest request{
      .method = "PUT",
      .path = std::string(wire::kPartPath),
      .query = {{"id", one.info.id.str()},
                {std::string(wire::kPlainSizeParameter), concat(one.info.size_bytes)}},
      .stream = &bytes,
      .stream_bytes = bytes.size_bytes()};
  if (one.like) request.query["like"] = one.like->str();
  const ObjectVersion& version = one.shipment->version;
  if (is_encrypted(version) && !is_sse_c(version.system)) {
    const bool is_multipart =
        value_of(version.user, keys::kEtag).find('-') != std::string_view::npos;
    request.query["encrypt"] = concat(is_multipart ? one.info.number : 0);
  }
  XLFS_TRY(link_.client->call(std::move(request), PeerClient::Content::kData));
  return {};
}

}  // namespace xlfs
