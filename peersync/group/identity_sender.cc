#include "peersync/group/identity_sender.h"

#include "peersync/iam/stored_records.h"

namespace xlfs {
namespace {

constexpr size_t kPageRecords = 200;
constexpr size_t kPageBytes = kMiB;
constexpr size_t kMaxSenders = 1024;

size_t size_of(const iam::Record& record) {
  size_t size_bytes = 0;
  for (const auto& [name, field] : record.fields) size_bytes += name.size() + field.value.size();
  return size_bytes;
}

}  // namespace

Result<void> IdentitySender::send(PeerClient& peer) {
  // The sequence is read before the records, so a change in between is only sent twice.
  const uint64_t reached = registry_.committed_sequence();
  if (reached == 0) return {};
  http::ClientRequest request{.path = std::string(kPeerIdentitiesPath), .query = {{"run", run_}}};
  const uint64_t position = parse_integer<uint64_t>(XLFS_TRY(peer.call(request)).body).value_or(0);
  iam::Records rest = registry_.read()->changed_after(position);
  request.method = "PUT";
  while (!rest.empty()) {
    iam::Records page;
    for (size_t size_bytes = 0;
         !rest.empty() && page.size() < kPageRecords && size_bytes < kPageBytes;) {
      size_bytes += size_of(rest.begin()->second);
      page.insert(rest.extract(rest.begin()));
    }
    if (rest.empty()) request.query.insert({{"from", concat(position)}, {"to", concat(reached)}});
    request.body = iam::format_records(page);
    XLFS_TRY(peer.call(request));
  }
  return {};
}

std::string IdentitySender::position(const http::Request& request) {
  const std::lock_guard lock(mutex_);
  const auto found = positions_.find(request.parameter("run"));
  return concat(found == positions_.end() ? 0 : found->second);
}

Result<std::string> IdentitySender::take(const http::Request& request, std::string_view body) {
  const iam::Records theirs = XLFS_TRY(iam::parse_records(body));
  XLFS_TRY(registry_.change(Writer::kPeer, [&](iam::Draft& draft) {
    for (const auto& [subject, record] : theirs) draft.merge(subject, record);
    return Result<void>();
  }));
  const std::lock_guard lock(mutex_);
  if (positions_.size() >= kMaxSenders) positions_.clear();
  uint64_t& known = positions_[std::string(request.parameter("run"))];
  // This site may have restarted since it gave its position.
  if (parse_integer<uint64_t>(request.parameter("from")) == known)
    known = parse_integer<uint64_t>(request.parameter("to")).value_or(0);
  return concat(known);
}

}  // namespace xlfs
