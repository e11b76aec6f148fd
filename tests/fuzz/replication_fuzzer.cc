#include "peersync/replication/send/progress.h"
#include "peersync/replication/wire/compression.h"
#include "peersync/replication/wire/notice.h"
#include "peersync/replication/wire/wire.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

constexpr uint64_t kPlainBytes = 500;

void fuzz(std::string_view input) {
  if (const auto offer = wire::decode_offer(input)) {
    const std::string encoded = wire::encode(*offer);
    invariant(wire::encode(*wire::decode_offer(encoded)) == encoded, "an offer changed");
  }
  static_cast<void>(wire::decode_answers(input));
  if (const auto plain = wire::expand(input, kPlainBytes))
    invariant(*wire::expand(wire::compress(*plain), kPlainBytes) == *plain, "a body changed");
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
  const wire::Entry entry{.bucket = "bucket",
                          .key = "key",
                          .user = {{"etag", "e"}},
                          .parts = {{{1, 5}, "bytes"}},
                          .content = {Uuid::random()},
                          .patch = Patch{9, 5, {{Uuid::random()}}}};
  const wire::Answer answer{wire::Answer::Kind::kPartsMissing, "", {0}};
  const wire::Notice notice{.names = {{{Change::Kind::kVersionAdded, "bucket", "key"}}},
                            .watermark = Cut(),
                            .timeline = TimelinePage(),
                            .proposal = wire::Proposal{{}, {{}}}};
  return {wire::encode(wire::Offer{.entries = {entry}}),
          wire::encode({&answer, 1}),
          wire::encode(notice),
          wire::encode(wire::NoticeReply()),
          Progress().encode({}),
          wire::compress(std::string(kPlainBytes, 'x'))};
}

const Fuzzer kFuzzer("replication", fuzz, seeds);

}  // namespace
}  // namespace xlfs
