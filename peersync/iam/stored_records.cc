#include "peersync/iam/stored_records.h"

#include <algorithm>
#include <array>

#include "engine/base/digest.h"
#include "engine/base/time_format.h"
#include "peersync/iam/minio_policy.h"
#include "peersync/protocol/crypto.h"
#include "peersync/protocol/json.h"
#include "peersync/state/system_files.h"

namespace xlfs::iam {
namespace {

constexpr std::string_view kRoot = "config/iam/";
constexpr std::string_view kOwnRoot = "config/iam/xlfs/";
constexpr int kFormat = 1;
constexpr const char* kNever = "0001-01-01T00:00:00Z";
constexpr std::array kKinds = {Kind::kPolicy, Kind::kUser, Kind::kGroup, Kind::kServiceAccount};

// One of MinIO's files about a subject. Its key has the subject's name between prefix and suffix.
struct Layout {
  Kind kind;
  std::string_view prefix;
  std::string_view suffix;
  // Whether the file holds the attached policies, and nothing else.
  bool is_mapping = false;

  std::string key(std::string_view name) const { return concat(kRoot, prefix, name, suffix); }
  bool holds(std::string_view name) const {
    return name.starts_with(field::kAttached) == is_mapping;
  }
};

constexpr Layout kAccountLayout{Kind::kServiceAccount, "service-accounts/", "/identity.json"};
constexpr auto kLayouts = std::to_array<Layout>({
    {Kind::kPolicy, "policies/", "/policy.json"},
    {Kind::kUser, "users/", "/identity.json"},
    {Kind::kUser, "policydb/users/", ".json", true},
    {Kind::kGroup, "groups/", "/members.json"},
    {Kind::kGroup, "policydb/groups/", ".json", true},
    kAccountLayout,
});

std::string own_key(const Subject& subject) {
  return concat(kOwnRoot, word_for(subject.kind), '-', to_hex(sha256(subject.name)));
}

Error unreadable(std::string_view why) {
  return Error(ErrorCode::kCorrupt, why);
}

std::string session_token(std::string_view access_key, const Record& record) {
  Json claims = {{"accessKey", access_key},
                 {"parent", record.get(field::kMain)},
                 {"sa-policy", "inherited-policy"}};
  if (record.has(field::kSessionPolicy)) {
    claims["sa-policy"] = "embedded-policy";
    claims["sessionPolicy"] =
        to_base64(value_for_minio(Kind::kServiceAccount, record, field::kSessionPolicy));
  }
  const std::string token =
      concat(to_base64url(R"({"alg":"HS512","typ":"JWT"})"), '.', to_base64url(dump_json(claims)));
  return concat(token, '.', to_base64url(hmac_sha512(record.get(field::kSecret), token)));
}

Json credentials_of(const Subject& subject, const Record& record) {
  const bool is_user = subject.kind == Kind::kUser;
  Json credentials = {
      {"accessKey", subject.name},
      {"secretKey", record.get(is_user ? field::kMain : field::kSecret)},
      {"expiration", record.has(field::kExpires) ? record.get(field::kExpires) : kNever},
      {"status", record.has(field::kDisabled) ? "off" : "on"}};
  if (is_user) return credentials;
  credentials["sessionToken"] = session_token(subject.name, record);
  credentials["parentUser"] = record.get(field::kMain);
  credentials["name"] = record.get(field::kName);
  credentials["description"] = record.get(field::kDescription);
  return credentials;
}

// The text of MinIO's file for this record, or "" if there is to be no such file.
std::string render(const Layout& layout, const Subject& subject, const Record& record) {
  if (!record.exists()) return "";
  if (layout.is_mapping) {
    const std::string names = join_names(record.names(field::kAttached));
    if (names.empty()) return "";
    return dump_json({{"version", 0},
                      {"policy", names},
                      {"updatedAt", format_rfc3339(record.stamp_of(field::kAttached))}});
  }
  const std::string updated = format_rfc3339(record.stamp_besides(field::kAttached));
  if (subject.kind == Kind::kPolicy) {
    return dump_json(
        {{"Version", kFormat},
         {"Policy", json_or_null(value_for_minio(subject.kind, record, field::kMain))},
         {"CreateDate", record.has(field::kCreated) ? record.get(field::kCreated) : updated},
         {"UpdateDate", updated}});
  }
  if (subject.kind == Kind::kGroup) {
    return dump_json({{"version", kFormat},
                      {"status", record.has(field::kDisabled) ? "disabled" : "enabled"},
                      {"members", record.names(field::kMember)},
                      {"updatedAt", updated}});
  }
  return dump_json({{"version", kFormat},
                    {"credentials", credentials_of(subject, record)},
                    {"updatedAt", updated}});
}

Result<std::string> session_policy_in(std::string_view token) {
  const auto pieces = split(token, '.');
  const std::string_view encoded = pieces.size() == 3 ? pieces[1] : "";
  const Json claims = XLFS_TRY(parse_json(from_base64url(encoded).value_or("")));
  if (text_at(claims, "sa-policy") == "inherited-policy") return std::string();
  const std::string policy = from_base64(text_at(claims, "sessionPolicy")).value_or("");
  if (policy.empty()) return unreadable("its session policy is missing");
  return is_blank_policy(policy) ? "" : canonical_policy(policy);
}

Result<Metadata> values_of_credentials(const Json& credentials, Kind kind) {
  Metadata values;
  if (text_at(credentials, "secretKey").empty()) return unreadable("it has no secret key");
  values.emplace(kind == Kind::kUser ? field::kMain : field::kSecret,
                 text_at(credentials, "secretKey"));
  if (text_at(credentials, "status") == "off") values.emplace(field::kDisabled, field::kSet);
  if (kind == Kind::kUser) return values;
  values.emplace(field::kMain, text_at(credentials, "parentUser"));
  values.emplace(field::kName, text_at(credentials, "name"));
  values.emplace(field::kDescription, text_at(credentials, "description"));
  values.emplace(field::kSessionPolicy,
                 XLFS_TRY(session_policy_in(text_at(credentials, "sessionToken"))));
  if (const Timestamp expires = time_at(credentials, "expiration"); expires > Timestamp()) {
    values.emplace(field::kExpires, format_rfc3339(expires));
  }
  return values;
}

Result<Metadata> values_in(const Layout& layout, const Json& file) {
  const Json& version = member_at(file, layout.kind == Kind::kPolicy ? "Version" : "version");
  if (!file.is_object() || (version.is_number() && version > kFormat))
    return unreadable("its format is unknown");
  Metadata values;
  if (layout.is_mapping) {
    for (const std::string& name : split_names(text_at(file, "policy")))
      values.emplace(concat(field::kAttached, name), field::kSet);
  } else if (layout.kind == Kind::kPolicy) {
    // Early releases of MinIO stored the bare document.
    values.emplace(
        field::kMain,
        canonical_policy(dump_json(version.is_number() ? member_at(file, "Policy") : file)));
    values.emplace(field::kCreated, text_at(file, "CreateDate"));
  } else if (layout.kind == Kind::kGroup) {
    values.emplace(field::kMain, field::kSet);
    if (text_at(file, "status") == "disabled") values.emplace(field::kDisabled, field::kSet);
    for (const std::string& name : texts_at(file, "members"))
      values.emplace(concat(field::kMember, name), field::kSet);
  } else {
    return values_of_credentials(member_at(file, "credentials"), layout.kind);
  }
  return values;
}

// Makes `record` agree with one of MinIO's files. The same files always give the same stamps.
Result<void> reconcile_with_file(LocalStore& store, const Layout& layout, std::string_view name,
                                 Record& record) {
  const auto text = read_system_file(store, layout.key(name));
  Metadata values;
  Timestamp updated;
  if (!text.is(ErrorCode::kNotFound)) {
    if (!text) return text.error();
    if (*text == render(layout, {layout.kind, std::string(name)}, record)) return {};
    const Json file = XLFS_TRY(parse_json(*text));
    values = XLFS_TRY(values_in(layout, file));
    updated =
        parse_rfc3339(text_at(file, layout.kind == Kind::kPolicy ? "UpdateDate" : "updatedAt"))
            .value_or(Timestamp());
  }
  for (const auto& entry : record.fields) {
    if (layout.holds(entry.first)) values.try_emplace(entry.first);
  }
  for (const auto& [key, value] : values) {
    if (record.get(key) == value || value_for_minio(layout.kind, record, key) == value) continue;
    Field& its = record.fields[key];
    its = {value, std::max(updated, its.stamp + 1ns), true, std::max<uint64_t>(its.sequence, 1)};
  }
  return {};
}

std::optional<Subject> subject_named_by(std::string_view key) {
  key.remove_prefix(kRoot.size());
  for (const Layout& layout : kLayouts) {
    const size_t frame = layout.prefix.size() + layout.suffix.size();
    if (layout.is_mapping || key.size() <= frame || !key.starts_with(layout.prefix) ||
        !key.ends_with(layout.suffix))
      continue;
    Subject subject{layout.kind, std::string(key.substr(layout.prefix.size(), key.size() - frame))};
    if (subject.kind != Kind::kServiceAccount || subject.name != kReplicatorAccount) return subject;
  }
  return std::nullopt;
}

Result<Record> record_from(const Json& fields) {
  if (!fields.is_object()) return unreadable("a record has no fields");
  Record record;
  for (const auto& entry : fields.items()) {
    const Json& json = entry.value();
    const auto stamp = parse_rfc3339(text_at(json, "stamp"));
    if (!stamp) return unreadable("a field has no stamp");
    record.fields[entry.key()] = {text_at(json, "value"), *stamp, member_at(json, "minio") == true,
                                  count_at(json, "sequence")};
  }
  return record;
}

}  // namespace

Result<StoredRecords> load_records(LocalStore& store, const Logger& logger, std::string_view root) {
  StoredRecords stored;
  Records& records = stored.records;
  for (const std::string& key : XLFS_TRY(list_system_files(store, kRoot))) {
    if (const auto subject = subject_named_by(key)) records.try_emplace(*subject);
    if (!key.starts_with(kOwnRoot)) continue;
    const auto text = read_system_file(store, key);
    if (auto own = text ? parse_records(*text) : text.error()) {
      for (auto& [subject, record] : *own) records[subject] = std::move(record);
    } else {
      logger.error(key, " is not used: ", own.error().message);
    }
  }
  for (auto& [subject, record] : records) {
    for (const Layout& layout : kLayouts) {
      if (layout.kind != subject.kind ||
          (layout.is_mapping && !record.fields.contains(field::kMain)))
        continue;
      const auto taken = reconcile_with_file(store, layout, subject.name, record);
      if (taken) continue;
      logger.error("the ", word_for(subject.kind), ' ', subject.name,
                   " cannot be read: ", taken.error().message);
      if (subject.kind == Kind::kPolicy && record.fields.empty())
        stored.damaged_policies.push_back(subject.name);
    }
    if (subject.kind == Kind::kServiceAccount && !root.empty() &&
        record.get(field::kMain) == root && !record.has(field::kOfRoot) &&
        !records.contains({Kind::kUser, std::string(root)})) {
      Field mark = record.fields.find(field::kMain)->second;
      mark.value = field::kSet;
      record.fields[std::string(field::kOfRoot)] = std::move(mark);
    }
  }
  std::erase_if(records, [](const auto& entry) { return entry.second.fields.empty(); });
  return stored;
}

void store_record(LocalStore& store, const Subject& subject, const Record& old,
                  const Record& record, Timestamp now, Batch& batch) {
  for (const Layout& layout : kLayouts) {
    if (layout.kind != subject.kind) continue;
    std::string text = render(layout, subject, record);
    if (text.empty()) {
      batch.operations.push_back(remove_system_file(layout.key(subject.name)));
    } else if (text != render(layout, subject, old)) {
      batch.operations.push_back(
          put_system_file(store, layout.key(subject.name), std::move(text), now));
    }
  }
  batch.operations.push_back(
      put_system_file(store, own_key(subject), format_records({{subject, record}}), now));
}

std::string account_file_key(std::string_view access_key) {
  return kAccountLayout.key(access_key);
}

std::string format_account_file(std::string_view access_key, const Record& record) {
  return render(kAccountLayout, {Kind::kServiceAccount, std::string(access_key)}, record);
}

Result<Metadata> parse_account_file(std::string_view text) {
  return values_in(kAccountLayout, XLFS_TRY(parse_json(text)));
}

std::string format_records(const Records& records) {
  Json list = Json::array();
  for (const auto& [subject, record] : records) {
    Json fields = Json::object();
    for (const auto& [name, its] : record.fields) {
      fields[name] = {{"value", its.value},
                      {"stamp", format_rfc3339(its.stamp)},
                      {"minio", its.by_minio},
                      {"sequence", its.sequence}};
    }
    list.push_back(
        {{"kind", word_for(subject.kind)}, {"name", subject.name}, {"fields", std::move(fields)}});
  }
  return dump_json({{"version", kFormat}, {"records", std::move(list)}});
}

Result<Records> parse_records(std::string_view text) {
  const Json json = XLFS_TRY(parse_json(text));
  if (member_at(json, "version") != kFormat)
    return Error(ErrorCode::kUnsupported, "the identities' format is unknown; upgrade this site");
  Records records;
  for (const Json& entry : member_at(json, "records")) {
    const std::string word = text_at(entry, "kind");
    const auto* kind = std::ranges::find(kKinds, word, word_for);
    if (kind == kKinds.end() || text_at(entry, "name").empty())
      return unreadable("a record has no known kind, or no name");
    records[{*kind, text_at(entry, "name")}] = XLFS_TRY(record_from(member_at(entry, "fields")));
  }
  return records;
}

}  // namespace xlfs::iam
