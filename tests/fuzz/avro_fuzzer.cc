#include "catalog/avro/compression.h"
#include "catalog/iceberg/manifests.h"
#include "engine/base/codec.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

std::string with_length(std::string_view bytes) {
  return Encoder().number(2 * bytes.size()).take() + std::string(bytes);
}

// A sound file around one block, which a fuzzer would take long to find by itself.
std::string file_of(std::string_view schema, std::string_view block) {
  const std::string sync(16, 's');
  return "Obj\x01\x02" + with_length("avro.schema") + with_length(schema) + '\0' + sync + '\x02' +
         with_length(block) + sync;
}

constexpr std::string_view kEntrySchema = R"({"type":"record","name":"e","fields":[
  {"type":"int","field-id":0},{"type":{"type":"record","name":"f","fields":[
    {"type":"string","field-id":100},{"type":["null","long"],"field-id":104},
    {"type":{"type":"array","items":"null"}},{"type":{"type":"map","values":["null","e"]}},
    {"type":{"type":"fixed","name":"x","size":3}}]}}]})";

void fuzz(std::string_view input) {
  static_cast<void>(iceberg::read_manifest_list(input, 1));
  static_cast<void>(iceberg::read_manifest(file_of(kEntrySchema, input), 1));
  const size_t cut = std::min(input.find('\0'), input.size());
  static_cast<void>(iceberg::read_manifest(file_of(input.substr(0, cut), input.substr(cut)), {}));

  constexpr size_t kLimitBytes = 1 << 16;
  for (const char* name : {"deflate", "snappy", "zstandard", "bzip2"}) {
    const auto plain = avro::decompress(*avro::codec_named(name), input, kLimitBytes);
    invariant(!plain || plain->size() <= kLimitBytes, "a block grew past its limit");
  }
}

Seeds seeds() {
  const std::string entry =
      std::string("\x02") + with_length("s3://w/data.parquet") + std::string("\x02\x40\0\0abc", 7);
  return {entry, file_of(kEntrySchema, entry), concat(kEntrySchema, '\0', entry)};
}

const Fuzzer kFuzzer("avro", fuzz, seeds);

}  // namespace
}  // namespace xlfs
