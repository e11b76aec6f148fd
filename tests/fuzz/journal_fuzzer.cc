#include "fusefs/journal/replay.h"

// The input is a run of length-prefixed records, and also one record by itself.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  std::atomic<uint64_t> buffered_bytes = 0;
  xlfs::Replay replay(buffered_bytes, [](std::string_view bytes) -> xlfs::Result<std::string> {
    if (bytes.empty()) return xlfs::Error{xlfs::ErrorCode::kUnsupported, "another key"};
    return std::string(bytes.substr(1));
  });
  xlfs::Sequence sequence = 1;
  (void)replay.apply(sequence, input);
  for (xlfs::Decoder records(input); !records.at_end();) {
    (void)replay.apply(++sequence, records.bytes());
  }
  replay.conclude(2);

  for (const auto& [id, state] : replay.states()) {
    uint64_t end = 0;
    for (const xlfs::Extent& extent : state.content.slice()) {
      xlfs::invariant(extent.offset == end && extent.length > 0, "extents must tile the file");
      end = extent.end();
    }
    xlfs::invariant(end == state.content.size(), "extents must reach the end");
  }
  return 0;
}
