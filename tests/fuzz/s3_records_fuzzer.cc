#include "peersync/protocol/tags.h"
#include "peersync/s3/upload_record.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

using namespace s3;

// Whatever one of these parsers takes must come back unchanged from its writer.
void fuzz(std::string_view input) {
  if (const auto checksum = ObjectChecksum::decode(input)) {
    const auto again = ObjectChecksum::decode(checksum->encode());
    invariant(
        again && again->text() == checksum->text() && again->part_digests == checksum->part_digests,
        "a checksum changed");
  }
  if (const auto upload = decode_upload(input)) {
    const std::string record = encode_upload(upload->first, upload->second);
    const auto again = decode_upload(record);
    invariant(again && encode_upload(again->first, again->second) == record, "an upload changed");
  }
  if (const auto part = decode_part(input)) {
    invariant(encode_part(*decode_part(encode_part(*part))) == encode_part(*part),
              "a part changed");
  }
  for (const auto& tags : {parse_tag_header(input), parse_tagging(input, kMaxObjectTags)}) {
    if (!tags) continue;
    invariant(*parse_tag_header(format_tag_header(*tags)) == *tags, "a header changed its tags");
    invariant(*parse_tagging(format_tagging(*tags), kMaxObjectTags) == *tags, "XML changed tags");
  }
}

Seeds seeds() {
  const Tags tags = {{"colour", "light green"}};
  return {ObjectChecksum{{Checksum::Kind::kCrc32}, "1234"}.encode(), encode_upload({}, {}),
          encode_part({}), format_tag_header(tags), format_tagging(tags)};
}

const Fuzzer kFuzzer("s3_records", fuzz, seeds);

}  // namespace
}  // namespace xlfs
