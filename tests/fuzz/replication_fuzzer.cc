#include <cstdint>

#include "peersync/replication/send/progress.h"
#include "peersync/replication/wire/notice.h"
#include "peersync/replication/wire/wire.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace xlfs;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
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
  return 0;
}
