#include "peersync/replication/wire/notice.h"

#include "engine/meta/metadata_codec.h"
#include "peersync/replication/wire/field_codec.h"
#include "peersync/replication/wire/tagged_fields.h"
#include "peersync/replication/wire/wire.h"

namespace xlfs::wire {

using namespace fields;

constexpr uint64_t kProposalTag = 2;
constexpr uint64_t kSnapshotsTag = 4;

void put_names(Encoder& out, std::span<const OwedChange> names) {
  out.number(names.size());
  for (const OwedChange& name : names) {
    const Change& change = name.change;
    out.number(static_cast<uint64_t>(change.kind)).bytes(change.bucket).bytes(change.key);
    put_all(out, change.version, change.stamp, name.batch);
    out.number(change.size_bytes);
    encode_metadata(out, name.edit_times);
  }
}

std::vector<OwedChange> take_names(Decoder& in) {
  std::vector<OwedChange> names;
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    OwedChange& name = names.emplace_back();
    name.change = {in.up_to(Change::Kind::kBucketSettingChanged), in.string(), in.string(),
                   VersionId{in.uuid()}, in.time()};
    name.batch = take_batch(in);
    name.change.size_bytes = in.number();
    name.edit_times = decode_metadata(in);
  }
  return names;
}

std::string encode(const Notice& notice) {
  Encoder out;
  out.number(kFormat);
  put_all(out, notice.sender, notice.receiver, notice.after, notice.through);
  put_names(out, notice.names);
  put(out, notice.complete_until);
  out.flag(notice.has_gaps);
  put_all(out, notice.delivered, notice.tried, notice.watermark);
  if (notice.watermark) put_gaps(out, notice.watermark->exceptions);
  put_standing(out, notice.standing);
  out.flag(notice.is_first_copy).number(notice.parked_count).bytes(notice.parked_cause);
  out.bytes(notice.timeline ? notice.timeline->encode() : "");
  TaggedFields tagged;
  if (notice.proposal) {
    Encoder proposal;
    put(proposal, notice.proposal->cut);
    put_names(proposal, notice.proposal->awaited);
    tagged[kProposalTag] = proposal.take();
  }
  if (notice.snapshots) tagged[kSnapshotsTag] = encode(*notice.snapshots);
  put_tagged(out, tagged);
  return out.take();
}

Result<Notice> decode_notice(std::string_view message) {
  Decoder in(message);
  XLFS_TRY(check_format(in));
  Notice notice{in.uuid(),      in.uuid(),
                take_batch(in), take_batch(in),
                take_names(in), take_optional_time(in),
                in.flag(),      take_batch(in),
                take_batch(in), take_optional_cut(in)};
  if (notice.watermark) notice.watermark->exceptions = take_gaps(in);
  notice.standing = take_standing(in);
  notice.is_first_copy = in.flag();
  notice.parked_count = in.number();
  notice.parked_cause = in.bytes();
  if (const std::string_view page = in.bytes(); !page.empty())
    notice.timeline = XLFS_TRY(TimelinePage::decode(page));
  for (const auto& [tag, bytes] : XLFS_TRY(take_tagged(in, {kProposalTag, kSnapshotsTag}))) {
    if (tag == kSnapshotsTag) {
      notice.snapshots = XLFS_TRY(decode_snapshot_news(bytes));
      continue;
    }
    Decoder proposal(bytes);
    notice.proposal = {{take_batch(proposal), proposal.time()}, take_names(proposal)};
    XLFS_TRY(check_end(proposal));
  }
  XLFS_TRY(check_end(in));
  return notice;
}

std::string encode(const NoticeReply& reply) {
  Encoder out;
  out.number(kFormat);
  put_all(out, reply.now, reply.through, reply.watermark, reply.timeline.start);
  put_standing(out.number(reply.timeline.revision), reply.standing);
  put_tagged(out, reply.snapshots ? TaggedFields{{kSnapshotsTag, encode(*reply.snapshots)}}
                                  : TaggedFields());
  return out.take();
}

Result<NoticeReply> decode_notice_reply(std::string_view message) {
  Decoder in(message);
  XLFS_TRY(check_format(in));
  NoticeReply reply{in.time(),
                    take_batch(in),
                    take_optional_cut(in),
                    {in.time(), in.number()},
                    take_standing(in)};
  for (const auto& [tag, bytes] : XLFS_TRY(take_tagged(in, {kSnapshotsTag})))
    reply.snapshots = XLFS_TRY(decode_snapshot_news(bytes));
  XLFS_TRY(check_end(in));
  return reply;
}

}  // namespace xlfs::wire
