#include "engine/meta/bucket_metadata.h"
#include "engine/meta/customer_seal.h"
#include "peersync/backup/customer_files.h"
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
  if (const auto seal = CustomerSeal::decode(input)) {
    invariant(CustomerSeal::decode(seal->encode())->encode() == seal->encode(), "a seal changed");
    invariant(!seal->open("a key that the input lacks"), "a seal was forged");
  }
  static_cast<void>(backup::parse_customer_keys(input));
  invariant(!VersioningExclusions::parse(input).covers(".xlfs.sys/links/1"),
            "a record is excluded");
  static_cast<void>(VersioningExclusions::parse(input).covers("a/_temporary/[0]"));
  for (const auto& tags : {parse_tag_header(input), parse_tagging(input, kMaxObjectTags)}) {
    if (!tags) continue;
    invariant(*parse_tag_header(format_tag_header(*tags)) == *tags, "a header changed its tags");
    invariant(*parse_tagging(format_tagging(*tags), kMaxObjectTags) == *tags, "XML changed tags");
  }
}

Seeds seeds() {
  const Tags tags = {{"colour", "light green"}};
  return {ObjectChecksum{{Checksum::Kind::kCrc32}, "1234"}.encode(),
          encode_upload({}, {}),
          encode_part({}),
          format_tag_header(tags),
          format_tagging(tags),
          CustomerSeal::make("key", std::string(32, 'k'), "bucket/key", true).encode(),
          "<V><ExcludedPrefixes><Prefix>*/_t?mp[</Prefix></ExcludedPrefixes></V>"};
}

const Fuzzer kFuzzer("s3_records", fuzz, seeds);

}  // namespace
}  // namespace xlfs
