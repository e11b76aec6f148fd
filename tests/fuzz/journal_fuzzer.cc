#include "engine/base/digest.h"
#include "engine/meta/usage_table.h"
#include "fusefs/journal/kept_node.h"
#include "fusefs/journal/replay.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

// The input is a run of length-prefixed records, and also one record by itself.
void fuzz(std::string_view input) {
  std::atomic<uint64_t> buffered_bytes = 0;
  Replay replay(buffered_bytes, [](std::string_view bytes) -> Result<std::string> {
    if (bytes.empty()) return Error{ErrorCode::kUnsupported, "another key"};
    return std::string(bytes.substr(1));
  });
  Sequence sequence = 1;
  (void)replay.apply(sequence, input);
  for (Decoder records(input); !records.at_end();) {
    (void)replay.apply(++sequence, records.bytes());
  }
  replay.conclude(2);

  (void)KeptNode::decode(input);
  Decoder table(input);
  UsageTable().add(UsageTable::decode(table));
  if (const auto quotas = decode_quotas("bucket", concat('"', to_hex(input), '"')))
    invariant(decode_quotas("bucket", encode_quotas(*quotas))->size() == quotas->size(),
              "quotas must be read as they were written");

  for (const auto& [id, state] : replay.states()) {
    uint64_t end = 0;
    for (const Extent& extent : state.content.slice()) {
      invariant(extent.offset == end && extent.length > 0, "extents must tile the file");
      end = extent.end();
    }
    invariant(end == state.content.size(), "extents must reach the end");
  }
}

Seeds seeds() {
  const NodeId id{7};
  Encoder written;
  append_entry(written, NodeEntry{.id = id,
                                  .unsettled = true,
                                  .attributes = {.mode = S_IFREG},
                                  .links = {{kTopNode, "f", "f"}}});
  append_entry(written, WriteEntry{id, 5});
  append_entry(written, ExtentEntry{id, 0, 5, ExtentEntry::Source::kBytes, "bytes"});
  append_entry(written, LinkEntry{id, {kTopNode, "g", "g"}});
  Encoder settled;
  append_entry(settled, SettlingEntry{{{id, {"bucket/f"}}}});
  append_entry(settled, SettledEntry{2});
  const std::string quotas = encode_quotas({{{"bucket/a/", QuotaScope::Of::kUser, 7}, {1, 2}}});
  Encoder usage;
  UsageTable{{{"bucket", {1, 2}}}, {{{"bucket/a/"}, {1, 0, 2}}}}.encode(usage);
  return {*from_hex(quotas.substr(1, quotas.size() - 2)), usage.str(), written.str(),
          Encoder().bytes(written.str()).bytes(settled.str()).take()};
}

const Fuzzer kFuzzer("journal", fuzz, seeds);

}  // namespace
}  // namespace xlfs
