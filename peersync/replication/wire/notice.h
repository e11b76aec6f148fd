#pragma once

#include "engine/base/codec.h"
#include "engine/past/timeline.h"
#include "peersync/replication/wire/owed.h"
#include "peersync/replication/wire/snapshot_news.h"
#include "peersync/replication/wire/terms.h"
#include "peersync/replication/wire/work.h"

// A notice is the heartbeat between xlfs sites. It carries the "names" of changes (key, version and
// size) ahead of their data. xlfs-formats(5) describes it.
namespace xlfs::wire {

constexpr std::string_view kNoticePath = "/minio/xlfs/peer/v2/notice";

// A cut whose data is on its way, in a call of its own. The receiver takes the cut as the watermark
// once it has these versions, which saves a waiting fsync a second round trip.
struct Proposal {
  Cut cut;
  std::vector<OwedChange> awaited;
};

struct Notice {
  Uuid sender;
  Uuid receiver;
  // The sender believes that the receiver has all names up to this batch. If that is wrong, the
  // receiver ignores the next three fields.
  BatchId after{};
  // The batch up to which the receiver has all names once it has taken `names`.
  BatchId through{};
  std::vector<OwedChange> names;
  // Set if the names reach the end of the log.
  std::optional<Timestamp> complete_until;
  // Something may be owed that the names do not include.
  bool has_gaps = false;
  // The batches up to `delivered` have arrived, and those up to `tried` were tried at least once.
  BatchId delivered{};
  BatchId tried{};
  std::optional<Cut> watermark;
  SiteStanding standing;
  // The sender held data when the two sites were joined, and some of it has yet to arrive.
  bool is_first_copy = false;
  // How many keys the sender has parked for the receiver, and the cause for one of them.
  uint64_t parked_count = 0;
  std::string parked_cause;
  // A page of the sender's timeline that the receiver lacks.
  std::optional<TimelinePage> timeline;
  std::optional<Proposal> proposal;
  // Absent from a site whose xlfs has no snapshots.
  std::optional<SnapshotNews> snapshots;
};

// Identifies the newest page that a site has of another site's timeline.
struct TimelinePosition {
  Timestamp start;
  uint64_t revision = 0;
};

struct NoticeReply {
  Timestamp now;
  // The next three fields say what the receiver has stored on its drives.
  BatchId through{};
  std::optional<Cut> watermark;
  TimelinePosition timeline;
  SiteStanding standing;
  // As in a notice.
  std::optional<SnapshotNews> snapshots;
};

void put_names(Encoder& out, std::span<const OwedChange> names);
std::vector<OwedChange> take_names(Decoder& in);

std::string encode(const Notice& notice);
std::string encode(const NoticeReply& reply);
Result<Notice> decode_notice(std::string_view message);
Result<NoticeReply> decode_notice_reply(std::string_view message);

}  // namespace xlfs::wire
