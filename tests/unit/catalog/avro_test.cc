#include <doctest/doctest.h>

#include "catalog/avro/reader.h"
#include "engine/base/text.h"
#include "tests/support/catalog/avro_writer.h"

namespace xlfs {
namespace {

using iceberg::NamedFile;

const std::vector<NamedFile> kLive = {{"s3://w/a", 1},
                                      {"s3://w/" + std::string(9000, 'b'), INT64_MAX}};

Result<void> skim(std::string_view file) {
  return avro::read_rows(file, {}, [](auto) { return Result<void>(); });
}

TEST_CASE("a manifest gives its live files in every codec, and is refused if truncated") {
  for (const char* codec : {"null", "deflate", "snappy", "zstandard", "bzip2"}) {
    CAPTURE(codec);
    const std::string file = manifest_of(kLive, {{"s3://w/deleted", 3}}, codec);
    const auto live = iceberg::read_manifest(file, 3);
    REQUIRE(live);
    REQUIRE(live->size() == 2);
    for (size_t i = 0; i < 2; ++i) {
      CHECK((*live)[i].path == kLive[i].path);
      CHECK((*live)[i].size_bytes == kLive[i].size_bytes);
    }
    for (size_t size = 0; size < file.size(); size += size < 1000 ? 97 : 7) {
      REQUIRE(iceberg::read_manifest(file.substr(0, size), 3).is(ErrorCode::kCorrupt));
    }
    const std::string whole_blocks = manifest_of({kLive[0]}, {{"s3://w/deleted", 3}}, codec);
    REQUIRE(file.starts_with(whole_blocks));
    CHECK(iceberg::read_manifest(whole_blocks, 3).error().message ==
          "it has 2 entries, and its manifest list says 3");
  }
}

TEST_CASE("a manifest list that lost the files of its own snapshot is refused") {
  const std::string list = manifest_list_of({{"s3://w/m", 10, 2}});
  CHECK(iceberg::read_manifest_list(list, 2)->at(0).entries == 2);
  CHECK(iceberg::read_manifest_list(manifest_list_of({}), 0)->empty());
  CHECK(iceberg::read_manifest_list(manifest_list_of({}), 2).is(ErrorCode::kCorrupt));
}

TEST_CASE("Avro that asks for endless work, or for another codec, is refused") {
  CHECK(skim(avro_file(R"({"type":"array","items":"null"})", {avro_long(3) + avro_long(0)})));
  CHECK(skim(avro_file(R"({"type":"array","items":"null"})", {avro_long(INT64_MAX) + avro_long(0)}))
            .is(ErrorCode::kCorrupt));
  CHECK(skim(avro_file(R"({"type":"record","name":"r","fields":[{"type":"r"}]})", {""}))
            .is(ErrorCode::kCorrupt));
  CHECK(skim(avro_file(R"("string")", {avro_long(-5)})).is(ErrorCode::kCorrupt));
  CHECK(skim(avro_file(R"(["null"])", {avro_long(1)})).is(ErrorCode::kCorrupt));
  CHECK(skim(avro_file(std::string(100000, '['), {})).is(ErrorCode::kCorrupt));
  CHECK(skim(avro_file(R"("long")", {}, "xz")).is(ErrorCode::kUnsupported));
}

}  // namespace
}  // namespace xlfs
