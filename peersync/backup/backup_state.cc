#include "peersync/backup/backup_state.h"

namespace xlfs::backup {
namespace {

constexpr uint64_t kBackupStateFormat = 1;
// This one ends with the earlier keys, and is written only if there are any.
constexpr uint64_t kRotatedStateFormat = 2;

void put_strings(Encoder& out, const std::set<std::string>& strings) {
  out.number(strings.size());
  for (const std::string& text : strings) out.bytes(text);
}

std::set<std::string> take_strings(Decoder& in) {
  std::set<std::string> strings;
  for (size_t left = in.count(); left > 0 && in.ok(); --left) strings.insert(in.string());
  return strings;
}

EarlierKeys take_earlier_keys(Decoder& in) {
  EarlierKeys earlier{in.string()};
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    if (earlier.data_keys.emplace_back(in.bytes()).size() != crypto::kKeyBytes) in.fail();
  }
  return earlier;
}

}  // namespace

std::string encode(const BackupState& state) {
  const auto& [url, profile, addressing] = state.settings.address;
  const Progress& progress = state.progress;
  const EarlierKeys& earlier = state.earlier_keys;
  Encoder out;
  out.number(earlier.data_keys.empty() ? kBackupStateFormat : kRotatedStateFormat)
      .bytes(url)
      .bytes(profile.credentials.access_key)
      .bytes(profile.credentials.secret_key);
  out.bytes(profile.region)
      .number(static_cast<uint64_t>(addressing))
      .number(state.settings.bandwidth_bytes_per_s);
  put_strings(out, state.settings.buckets);
  out.time(state.added_at)
      .bytes(progress.position.chain.bytes())
      .number(progress.position.number)
      .number(progress.position.base);
  out.bytes(progress.snapshot ? encode_snapshot(*progress.snapshot) : "")
      .time(progress.stored_at)
      .number(progress.buckets.size());
  for (const auto& [name, bucket] : progress.buckets)
    out.bytes(name).time(bucket.created_at).flag(bucket.encrypts);
  put_strings(out, progress.unread);
  out.flag(progress.starts_over).number(progress.lost.size());
  for (const StoredObject& object : progress.lost) out.bytes(object.key).bytes(object.version);
  if (earlier.data_keys.empty()) return out.take();
  out.bytes(earlier.name_key).number(earlier.data_keys.size());
  for (const std::string& key : earlier.data_keys) out.bytes(key);
  return out.take();
}

Result<BackupState> decode_backup_state(std::string_view bytes) {
  Decoder in(bytes);
  const uint64_t format = in.number();
  if (format != kBackupStateFormat && format != kRotatedStateFormat) in.fail();
  BackupState state;
  auto& [url, profile, addressing] = state.settings.address;
  url = in.string();
  profile = {.credentials = {in.string(), in.string()},
             .region = in.string(),
             .origin = "the key given to `xlfs backup add`"};
  addressing = in.up_to(remote::Addressing::kVirtualHost);
  state.settings.bandwidth_bytes_per_s = in.number();
  state.settings.buckets = take_strings(in);
  state.added_at = in.time();
  Progress& progress = state.progress;
  progress.position = {in.uuid(), in.number(), in.number()};
  if (const std::string_view snapshot = in.bytes(); !snapshot.empty())
    progress.snapshot = XLFS_TRY(decode_snapshot(snapshot));
  progress.stored_at = in.time();
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    Progress::Bucket& bucket = progress.buckets[in.string()];
    bucket = {in.time(), in.flag()};
  }
  progress.unread = take_strings(in);
  progress.starts_over = in.flag();
  for (size_t left = in.count(); left > 0 && in.ok(); --left)
    progress.lost.insert({in.string(), in.string()});
  if (format == kRotatedStateFormat) state.earlier_keys = take_earlier_keys(in);
  if (in.ok() && in.at_end()) return state;
  return Error(ErrorCode::kCorrupt, "its settings are damaged, or of a newer format");
}

}  // namespace xlfs::backup
