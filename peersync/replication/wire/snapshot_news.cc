#include "peersync/replication/wire/snapshot_news.h"

#include "engine/base/digest.h"
#include "peersync/replication/wire/field_codec.h"
#include "peersync/replication/wire/wire.h"

namespace xlfs::wire {
namespace {

void put_offered(Encoder& out, std::span<const OfferedSnapshot> list) {
  out.number(list.size());
  for (const OfferedSnapshot& offered : list) {
    put_snapshot(out, offered.snapshot);
    fields::put(out.number(static_cast<uint64_t>(offered.standing)), offered.heard_after);
    put_gaps(out, offered.exceptions);
  }
}

}  // namespace

uint64_t digest_of(std::span<const OfferedSnapshot> list) {
  Encoder out;
  put_offered(out, list);
  return *parse_integer<uint64_t>(to_hex(sha256(out.str()).substr(0, sizeof(uint64_t))), 16) | 1;
}

std::string encode(const SnapshotNews& news) {
  Encoder out;
  out.number(news.heard).time(news.now).flag(news.list.has_value());
  if (news.list) put_offered(out, *news.list);
  return out.take();
}

Result<SnapshotNews> decode_snapshot_news(std::string_view bytes) {
  Decoder in(bytes);
  SnapshotNews news{in.number(), in.time()};
  if (news.now < Timestamp()) in.fail();
  if (in.flag()) {
    news.list.emplace();
    for (size_t left = in.count(); left > 0 && in.ok(); --left) {
      news.list->push_back({take_snapshot(in), in.up_to(OfferedSnapshot::Standing::kDelivered),
                            fields::take_batch(in), take_gaps(in)});
    }
  }
  XLFS_TRY(check_end(in));
  return news;
}

}  // namespace xlfs::wire
