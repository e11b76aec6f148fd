#include "peersync/replication/send/progress.h"
#include "peersync/replication/wire/notice.h"
#include "peersync/replication/wire/wire.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

void fuzz(std::string_view input) {
  if (const auto offer = wire::decode_offer(input)) {
    const std::string encoded = wire::encode(*offer);
    invariant(wire::encode(*wire::decode_offer(encoded)) == encoded, "an offer changed");
  }
  static_cast<void>(wire::decode_answers(input));
  if (const auto notice = wire::decode_notice(input)) {
    const std::string encoded = wire::encode(*notice);
    invariant(wire::encode(*wire::decode_notice(encoded)) == encoded, "a notice changed");
  }
  static_cast<void>(wire::decode_notice_reply(input));
  if (const auto progress = Progress::decode(input)) {
    invariant(Progress::decode(progress->encode(progress->cursor)).ok(),
              "progress cannot be reread");
  }
}

Seeds seeds() {
  const wire::Entry entry{
      .bucket = "bucket", .key = "key", .user = {{"etag", "e"}}, .parts = {{{1, 5}, "bytes"}}};
  const wire::Answer answer{wire::Answer::Kind::kPartsMissing, "", {0}};
  const wire::Notice notice{.names = {{{Change::Kind::kVersionAdded, "bucket", "key"}}},
                            .watermark = Cut(),
                            .timeline = TimelinePage()};
  return {wire::encode(wire::Offer{.entries = {entry}}), wire::encode({&answer, 1}),
          wire::encode(notice), wire::encode(wire::NoticeReply()), Progress().encode({})};
}

const Fuzzer kFuzzer("replication", fuzz, seeds);

}  // namespace
}  // namespace xlfs
