#pragma once

#include "engine/base/codec.h"
#include "engine/past/timeline.h"
#include "peersync/replication/wire/owed.h"
#include "peersync/replication/wire/terms.h"
#include "peersync/replication/wire/work.h"

// The heartbeat between xlfs sites, which names changes ahead of their data. xlfs-formats(5)
// describes it.
namespace xlfs::wire {

constexpr std::string_view kNoticePath = "/minio/xlfs/peer/v2/notice";

struct Notice {
  Uuid sender;
  Uuid receiver;
  // The last batch that the receiver is thought to have the names of. If it is wrong, the next
  // three fields are ignored.
  BatchId after{};
  // The same, with `names`.
  BatchId through{};
  std::vector<OwedChange> names;
  // Set if the names reach the end of the log.
  std::optional<Timestamp> complete_until;
  // Something may be owed that has no name.
  bool has_gaps = false;
  // All up to `delivered` has arrived, and all up to `tried` has been tried.
  BatchId delivered{};
  BatchId tried{};
  std::optional<Cut> watermark;
  SiteStanding standing;
  // The sender held data when the two were joined, and some of it has yet to arrive.
  bool is_first_copy = false;
  // How many keys it has parked for the receiver, and why one of them.
  uint64_t parked_count = 0;
  std::string parked_cause;
  // A page of its timeline that the receiver lacks.
  std::optional<TimelinePage> timeline;
};

// The newest page that a site has of another's timeline.
struct TimelinePosition {
  Timestamp start;
  uint64_t revision = 0;
};

struct NoticeReply {
  Timestamp now;
  // What the receiver holds on its drives.
  BatchId through{};
  std::optional<Cut> watermark;
  TimelinePosition timeline;
  SiteStanding standing;
};

void put_names(Encoder& out, std::span<const OwedChange> names);
std::vector<OwedChange> take_names(Decoder& in);

std::string encode(const Notice& notice);
std::string encode(const NoticeReply& reply);
Result<Notice> decode_notice(std::string_view message);
Result<NoticeReply> decode_notice_reply(std::string_view message);

}  // namespace xlfs::wire
