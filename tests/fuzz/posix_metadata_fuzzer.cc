#include "engine/api/metadata_keys.h"
#include "engine/base/time_format.h"
#include "fusefs/mapping/acl.h"
#include "fusefs/mapping/link_record.h"
#include "fusefs/mapping/name_escape.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

// Everything that the mount reads from an object, which any S3 client or peer may have written.
void fuzz(std::string_view bytes) {
  const std::string input(bytes);
  ObjectVersion version;
  for (const auto key : {keys::kMode, keys::kUid, keys::kMtime}) version.user.emplace(key, input);
  for (const auto key : {keys::kXattrs, keys::kDevice}) version.system.emplace(key, input);
  Attributes attributes = read_attributes(&version, false, {});
  write_attributes(attributes, version.user, version.system);
  invariant(read_attributes(&version, false, {}) == attributes, "attributes must read back");

  const Attributes directory{.xattrs = {{std::string(kDefaultAcl), input}}};
  inherit(attributes, directory, 022);
  set_permissions(attributes, 0640);

  if (const auto record = decode_link_record(input)) {
    invariant(decode_link_record(encode_link_record(*record))->keys == record->keys, "link record");
  }
  if (const auto time = parse_rfc3339(input)) format_rfc3339(*time);

  const bool is_name = !input.empty() && input != "." && input != ".." &&
                       input.size() <= kMaxNameBytes &&
                       input.find_first_of(std::string_view("/\0", 2)) == std::string::npos;
  if (is_name)
    invariant(name_for(segment_for(input, true), input) == input, "names must read back");
}

Seeds seeds() {
  ObjectVersion version;
  write_attributes({.mode = S_IFCHR | 0640, .device = 259, .xattrs = {{"user.a", "b"}}},
                   version.user, version.system);
  return {std::string(value_of(version.user, keys::kMode)),
          std::string(value_of(version.user, keys::kMtime)),
          std::string(value_of(version.system, keys::kXattrs)),
          encode_link_record({.keys = {"a", "d/b"}}), segment_for(" odd\xff", false)};
}

const Fuzzer kFuzzer("posix_metadata", fuzz, seeds);

}  // namespace
}  // namespace xlfs
