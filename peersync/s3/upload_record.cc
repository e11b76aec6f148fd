#include "peersync/s3/upload_record.h"

#include "engine/base/codec.h"
#include "engine/meta/metadata_codec.h"

namespace xlfs::s3 {
namespace {

constexpr uint64_t kFormat = 1;

Result<Decoder> open_record(std::string_view record) {
  Decoder decoder(record);
  if (decoder.number() <= kFormat) return decoder;
  return Error(ErrorCode::kUnsupported, "a newer xlfs began this upload; complete it with that");
}

Result<void> close_record(const Decoder& decoder) {
  if (decoder.ok() && decoder.at_end()) return {};
  return Error(ErrorCode::kCorrupt, "the record of an upload is damaged; begin it again");
}

}  // namespace

std::string encode_upload(const UploadName& name, const Upload& upload) {
  Encoder encoder;
  encoder.number(kFormat).bytes(name.bucket).bytes(name.key).bytes(name.id);
  encoder.time(upload.begun_at).time(upload.bucket_created_at);
  encode_metadata(encoder, upload.user);
  encode_metadata(encoder, upload.system);
  encoder.bytes(upload.replica ? upload.replica->bytes() : "");
  encoder.bytes(upload.scheme ? Checksum::name_of(upload.scheme->kind) : "");
  return encoder.flag(upload.scheme && upload.scheme->is_composite).flag(upload.encrypt).take();
}

Result<std::pair<UploadName, Upload>> decode_upload(std::string_view record) {
  Decoder decoder = XLFS_TRY(open_record(record));
  const UploadName name{decoder.string(), decoder.string(), decoder.string()};
  Upload upload;
  upload.begun_at = decoder.time();
  upload.bucket_created_at = decoder.time();
  upload.user = decode_metadata(decoder);
  upload.system = decode_metadata(decoder);
  if (const auto id = Uuid::from_bytes(decoder.bytes())) upload.replica = VersionId{*id};
  const auto kind = Checksum::kind_named(decoder.bytes());
  const bool is_composite = decoder.flag();
  if (kind) upload.scheme = {*kind, is_composite || !is_crc(*kind)};
  upload.encrypt = decoder.flag();
  XLFS_TRY(close_record(decoder));
  return std::pair(name, std::move(upload));
}

std::string encode_part(const UploadedPart& part) {
  Encoder encoder;
  encoder.number(kFormat).number(part.number).bytes(part.etag);
  encoder.bytes(part.checksum ? Checksum::name_of(part.checksum->kind) : "");
  return encoder.bytes(part.checksum ? part.checksum->bytes : "").take();
}

Result<UploadedPart> decode_part(std::string_view record) {
  Decoder decoder = XLFS_TRY(open_record(record));
  UploadedPart part{static_cast<uint32_t>(decoder.number())};
  part.etag = decoder.string();
  const auto kind = Checksum::kind_named(decoder.bytes());
  const std::string digest = decoder.string();
  if (kind) part.checksum = {*kind, digest};
  XLFS_TRY(close_record(decoder));
  return part;
}

}  // namespace xlfs::s3
