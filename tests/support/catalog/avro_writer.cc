#include "tests/support/catalog/avro_writer.h"

#include <bzlib.h>
#include <snappy.h>
#include <zlib.h>
#include <zstd.h>

#include "engine/base/codec.h"
#include "engine/base/text.h"

namespace xlfs {
namespace {

// With one field of every kind of type before those that count.
constexpr std::string_view kManifestSchema = R"({"type":"record","name":"manifest_entry","fields":[
  {"name":"status","type":"int","field-id":0},
  {"name":"data_file","field-id":2,"type":{"type":"record","name":"r2","fields":[
    {"name":"partition","field-id":102,"type":{"type":"record","name":"r102","fields":[
      {"name":"id","field-id":1000,"type":["null",{"type":"fixed","name":"u","size":2}]},
      {"name":"other","field-id":1001,"type":"u"},
      {"name":"day","field-id":1002,"type":{"type":"int","logicalType":"date"}},
      {"name":"flag","field-id":1003,"type":"boolean"},
      {"name":"ratio","field-id":1004,"type":"float"}]}},
    {"name":"sizes","field-id":108,"type":{"type":"array","items":{"type":"record","name":"kv",
      "fields":[{"name":"key","type":"int","field-id":104}]}}},
    {"name":"notes","field-id":109,"type":{"type":"map","values":"double"}},
    {"name":"file_size_in_bytes","type":"long","field-id":104},
    {"name":"file_path","type":"string","field-id":100}]}}]})";

constexpr std::string_view kListSchema = R"({"type":"record","name":"manifest_file","fields":[
  {"name":"manifest_path","type":"string","field-id":500},
  {"name":"manifest_length","type":"long","field-id":501},
  {"name":"added_files_count","type":["null","int"],"field-id":504},
  {"name":"existing_files_count","type":"int","field-id":505},
  {"name":"deleted_files_count","type":"int","field-id":506}]})";

std::string pack(std::string_view codec, std::string plain) {
  std::string packed(plain.size() * 2 + 1024, '\0');
  if (codec == "deflate") {
    uLongf size = packed.size();
    compress(reinterpret_cast<Bytef*>(packed.data()), &size,
             reinterpret_cast<const Bytef*>(plain.data()), plain.size());
    // Less zlib's header and checksum.
    return packed.substr(2, size - 6);
  }
  if (codec == "snappy") {
    snappy::Compress(plain.data(), plain.size(), &packed);
    const uLong crc = crc32_z(0, reinterpret_cast<const Bytef*>(plain.data()), plain.size());
    for (int shift = 24; shift >= 0; shift -= 8) packed += static_cast<char>(crc >> shift);
    return packed;
  }
  if (codec == "zstandard") {
    return packed.substr(
        0, ZSTD_compress(packed.data(), packed.size(), plain.data(), plain.size(), 1));
  }
  if (codec != "bzip2") return plain;
  unsigned size = packed.size();
  BZ2_bzBuffToBuffCompress(packed.data(), &size, plain.data(), plain.size(), 1, 0, 0);
  return packed.substr(0, size);
}

std::string entry_of(int64_t status, const iceberg::NamedFile& file) {
  const std::string partition = concat(avro_long(1), "ab", "cd", avro_long(-7), '\1', "1234");
  // The array's one run states its size, and the map's does not.
  const std::string sizes = concat(avro_long(-2), avro_bytes("\x02\x04"), avro_long(0));
  const std::string notes = concat(avro_long(1), avro_bytes("k"), "12345678", avro_long(0));
  return concat(avro_long(status), partition, sizes, notes,
                avro_long(static_cast<int64_t>(*file.size_bytes)), avro_bytes(file.path));
}

}  // namespace

std::string avro_long(int64_t value) {
  return Encoder().number(static_cast<uint64_t>(value) << 1 ^ (value < 0 ? UINT64_MAX : 0)).take();
}

std::string avro_bytes(std::string_view bytes) {
  return concat(avro_long(static_cast<int64_t>(bytes.size())), bytes);
}

std::string avro_file(std::string_view schema, const std::vector<std::string>& rows,
                      std::string_view codec) {
  constexpr std::string_view kSync = "0123456789abcdef";
  std::string file = concat("Obj\1", avro_long(2), avro_bytes("avro.schema"), avro_bytes(schema),
                            avro_bytes("avro.codec"), avro_bytes(codec), avro_long(0), kSync);
  for (const std::string& row : rows) {
    file += concat(avro_long(1), avro_bytes(pack(codec, row)), kSync);
  }
  return file;
}

std::string manifest_of(const std::vector<iceberg::NamedFile>& live,
                        const std::vector<iceberg::NamedFile>& deleted, std::string_view codec) {
  std::vector<std::string> rows;
  for (const iceberg::NamedFile& file : deleted) rows.push_back(entry_of(2, file));
  for (const iceberg::NamedFile& file : live) rows.push_back(entry_of(1, file));
  return avro_file(kManifestSchema, rows, codec);
}

std::string manifest_list_of(const std::vector<iceberg::NamedFile>& manifests) {
  std::vector<std::string> rows;
  for (const iceberg::NamedFile& file : manifests) {
    rows.push_back(concat(avro_bytes(file.path), avro_long(static_cast<int64_t>(*file.size_bytes)),
                          avro_long(1), avro_long(static_cast<int64_t>(*file.entries)),
                          avro_long(0), avro_long(0)));
  }
  return avro_file(kListSchema, rows);
}

}  // namespace xlfs
