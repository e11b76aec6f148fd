#include "peersync/bucket/settings.h"

#include "engine/api/bucket_settings.h"
#include "peersync/bucket/cors_rules.h"
#include "peersync/bucket/lifecycle.h"
#include "peersync/bucket/notification.h"
#include "peersync/bucket/quota_json.h"
#include "peersync/bucket/strict_xml.h"
#include "peersync/protocol/api_error.h"
#include "peersync/protocol/encryption_headers.h"
#include "peersync/protocol/tags.h"

namespace xlfs {
namespace {

constexpr uint64_t kMaxRetentionDays = 36500;
constexpr uint64_t kMaxRetentionYears = 100;

Result<std::string> accept_object_lock(std::string_view document) {
  const XmlElement root = XLFS_TRY(parse_xml(document, "ObjectLockConfiguration"));
  XLFS_TRY(check_children(root, {"ObjectLockEnabled", "Rule"}));
  if (trim(root.text_of("ObjectLockEnabled")) != "Enabled") {
    return malformed("ObjectLockEnabled must be Enabled; object lock cannot be turned off");
  }
  if (const XmlElement* rule = root.find("Rule")) {
    XLFS_TRY(check_children(*rule, {"DefaultRetention"}));
    if (rule->children.empty()) return malformed("a Rule needs a DefaultRetention");
    const XmlElement& retention = rule->children.front();
    XLFS_TRY(check_children(retention, {"Mode", "Days", "Years"}));
    const std::string_view mode = trim(retention.text_of("Mode"));
    if (mode != "GOVERNANCE" && mode != "COMPLIANCE") {
      return malformed("Mode must be GOVERNANCE or COMPLIANCE");
    }
    const auto days = XLFS_TRY(number_in(retention, "Days", 1, kMaxRetentionDays));
    const auto years = XLFS_TRY(number_in(retention, "Years", 1, kMaxRetentionYears));
    if (days.has_value() == years.has_value()) {
      return malformed("a DefaultRetention takes either Days or Years");
    }
  }
  return plain_xml(root);
}

Result<std::string> accept_encryption(const LocalStore& store, std::string_view document,
                                      bool is_from_peer) {
  const XmlElement root = XLFS_TRY(parse_xml(document, "ServerSideEncryptionConfiguration"));
  XLFS_TRY(check_children(root, {"Rule"}));
  if (root.children.empty()) return malformed("an encryption configuration needs a Rule");
  const XmlElement& rule = root.children.front();
  XLFS_TRY(check_children(rule, {"ApplyServerSideEncryptionByDefault", "BucketKeyEnabled"}));
  const XmlElement* method = rule.find("ApplyServerSideEncryptionByDefault");
  if (method == nullptr) return malformed("a Rule needs ApplyServerSideEncryptionByDefault");
  XLFS_TRY(check_children(*method, {"SSEAlgorithm", "KMSMasterKeyID"}));
  const std::string_view algorithm = trim(method->text_of("SSEAlgorithm"));
  const std::string_view key_id = trim(method->text_of("KMSMasterKeyID"));
  if (algorithm != s3::kKmsMethod && algorithm != s3::kAesMethod)
    return malformed("SSEAlgorithm must be AES256 or aws:kms");
  if (algorithm != s3::kKmsMethod && !key_id.empty())
    return malformed("KMSMasterKeyID needs the SSEAlgorithm aws:kms");
  if (!store.can_encrypt()) {
    return Error(ErrorCode::kUnsupported,
                 "this site has no master key to encrypt with; start it with kms_key_file=FILE");
  }
  if (is_from_peer) return plain_xml(root);
  XLFS_TRY(s3::check_kms_key(key_id, store.master_key_names()));
  if (algorithm == s3::kKmsMethod && key_id.empty()) {
    // MinIO cannot load the bucket's settings unless they name a key.
    XmlWriter xml(root.name);
    xml.open("Rule").open(method->name).add("SSEAlgorithm", algorithm);
    return xml.add("KMSMasterKeyID", store.master_key_names().front()).finish();
  }
  return plain_xml(root);
}

}  // namespace

Result<std::string> accept_setting(const LocalStore& store, std::string_view setting,
                                   std::string_view document) {
  if (setting == settings::kLifecycle) return accept_lifecycle(document);
  if (setting == settings::kNotification) return accept_notifications(document);
  if (setting == kCorsSetting) return accept_cors(document);
  if (setting == settings::kObjectLock) return accept_object_lock(document);
  if (setting == settings::kEncryption) return accept_encryption(store, document, false);
  if (setting == settings::kTagging) {
    const s3::Tags tags = XLFS_TRY(s3::parse_tagging(document, s3::kMaxBucketTags));
    return tags.empty() ? std::string() : s3::format_tagging(tags);
  }
  if (setting == settings::kQuota) {
    const uint64_t bytes = XLFS_TRY(parse_quota(document));
    return bytes == 0 ? std::string() : format_quota(bytes);
  }
  return std::string(document);
}

Result<void> check_minio_setting(const LocalStore& store, std::string_view setting,
                                 std::string_view document) {
  XLFS_TRY(setting == settings::kEncryption ? accept_encryption(store, document, true)
                                            : accept_setting(store, setting, document));
  return {};
}

}  // namespace xlfs
