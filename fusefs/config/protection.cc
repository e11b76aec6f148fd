#include "fusefs/config/protection.h"

#include <array>

#include "engine/crypto/key_ring.h"
#include "fusefs/config/config_file.h"
#include "fusefs/config/root_credentials.h"
#include "fusefs/config/variables.h"

namespace xlfs {
namespace {

// A variable that xlfs refuses unless it is empty or off. It is matched by the start of its name.
struct Unsupported {
  std::string_view prefix;
  std::string_view instead;
};
constexpr std::string_view kOwnKeyInstead =
    "xlfs has no external key server; give a master key as kms_key_file";
constexpr std::string_view kPoliciesInstead =
    "xlfs asks no other service what is allowed; use policies";
constexpr auto kUnsupported = std::to_array<Unsupported>({
    {"MINIO_KMS_KES_", kOwnKeyInstead},
    {"MINIO_KMS_SERVER", kOwnKeyInstead},
    {"MINIO_KMS_VAULT_", kOwnKeyInstead},
    {"MINIO_KMS_MASTER_KEY", "xlfs does not read that old form; use MINIO_KMS_SECRET_KEY"},
    {"MINIO_POLICY_PLUGIN_URL", kPoliciesInstead},
    {"MINIO_POLICY_OPA_URL", kPoliciesInstead},
    {"MINIO_AUDIT_WEBHOOK_ENABLE", "xlfs writes its audit log to a file; give that as audit_log"},
    {"MINIO_AUDIT_KAFKA_ENABLE", "xlfs writes its audit log to a file; give that as audit_log"},
    {"MINIO_HEAL_BITROTSCAN",
     "xlfs verifies every byte once in 30 days by itself; change that with the option scrub="},
    {"MINIO_WORM", "use buckets with object lock"},
    {"MINIO_CONFIG_ENV_FILE", "give that file as credentials_file"},
});

// Gives nothing for text that means neither on nor off.
std::optional<bool> truth_of(std::string_view text) {
  const std::string word = to_lower(trim(text));
  for (const char* yes : {"on", "true", "t", "1", "yes", "enabled"}) {
    if (word == yes) return true;
  }
  for (const char* no : {"off", "false", "f", "0", "no", "disabled"}) {
    if (word == no) return false;
  }
  return std::nullopt;
}

// Gives nothing if the variable is not set.
Result<std::optional<bool>> switch_in(const Variables& variables, std::string_view name) {
  const std::string text = XLFS_TRY(variables.get(name));
  if (text.empty() || truth_of(text)) return truth_of(text);
  return invalid(variables.describe(name), " must be on or off");
}

Error refusal(const Variables& variables, std::string_view name, std::string_view instead) {
  return Error(ErrorCode::kUnsupported, variables.describe(name),
               " would have no effect: ", instead, ", and take the variable out");
}

Result<void> refuse_unsupported(const Variables& variables, const SiteConfig& config) {
  for (const std::string& name : variables.names()) {
    for (const auto& [prefix, instead] : kUnsupported) {
      if (!name.starts_with(prefix)) continue;
      const std::string value = XLFS_TRY(variables.get(name));
      if (!value.empty() && truth_of(value) != false) return refusal(variables, name, instead);
    }
  }
  if (config.listen.empty()) return {};
  if (XLFS_TRY(switch_in(variables, "MINIO_API_ROOT_ACCESS")) == false) {
    return refusal(variables, "MINIO_API_ROOT_ACCESS",
                   "root's key always works; give it a long secret");
  }
  // Without the certificates the port would speak plain HTTP.
  const Result<std::string> flags = variables.get("MINIO_OPTS");
  if (flags && config.certs_dir.empty() &&
      (flags->find("-certs-dir") != std::string::npos ||
       concat(' ', *flags).find(" -S ") != std::string::npos)) {
    return invalid(variables.describe("MINIO_OPTS"),
                   " names certificates; give that directory as certs_dir");
  }
  return {};
}

Result<MasterKey> parse_key_from(std::string_view source, std::string_view text) {
  auto key = parse_master_key(text);
  return key ? key : Error(key.error().code, source, ": ", key.error().message);
}

Result<std::optional<MasterKey>> master_key_in(const Variables& variables) {
  for (const std::string name : {"XLFS_KMS_SECRET_KEY", "MINIO_KMS_SECRET_KEY"}) {
    const std::string text = XLFS_TRY(variables.get(name));
    const std::string path = XLFS_TRY(variables.get(name + "_FILE"));
    if (!text.empty() && !path.empty())
      return invalid("set ", name, " or ", name, "_FILE, not both");
    if (!text.empty()) return XLFS_TRY(parse_key_from(variables.describe(name), text));
    if (!path.empty()) return XLFS_TRY(parse_key_from(path, XLFS_TRY(read_text_file(path))));
  }
  return std::nullopt;
}

Result<void> take_parity(const Variables& variables, SiteConfig& config) {
  constexpr std::string_view kName = "MINIO_STORAGE_CLASS_STANDARD";
  const std::string text = XLFS_TRY(variables.get(kName));
  if (text.empty()) return {};
  const auto parity =
      text.starts_with("EC:") ? parse_integer<uint8_t>(text.substr(3)) : std::nullopt;
  if (!parity) return invalid(variables.describe(kName), " must be like EC:2");
  if (config.parity.value_or(*parity) != *parity) {
    return invalid(variables.describe(kName), " and parity=", *config.parity,
                   " differ; give one of them");
  }
  config.parity = *parity;
  return {};
}

}  // namespace

Result<std::optional<MasterKey>> load_master_key(const std::string& file) {
  if (file.empty()) return master_key_in(Variables::of_process());
  return std::optional(XLFS_TRY(parse_key_from(file, XLFS_TRY(read_text_file(file)))));
}

Result<void> load_protection(SiteConfig& config) {
  config.master_key = XLFS_TRY(load_master_key(config.kms_key_file));
  std::vector<Variables> sources{Variables::of_process()};
  if (!config.credentials_file.empty()) {
    sources.push_back(XLFS_TRY(Variables::of_file(config.credentials_file)));
    const std::optional<MasterKey> key = XLFS_TRY(master_key_in(sources.back()));
    if (!config.master_key) config.master_key = key;
    if (key && std::tie(key->id, key->secret) !=
                   std::tie(config.master_key->id, config.master_key->secret)) {
      return invalid(
          config.credentials_file,
          " has another master key than the one given beside it; keep only the right one");
    }
    if (key && config.master_key->retired.empty()) config.master_key->retired = key->retired;
  }
  if (!config.listen.empty()) config.root = XLFS_TRY(root_credentials(sources.back(), "listen="));
  for (const Variables& variables : sources) {
    constexpr std::string_view kAutomatic = "MINIO_KMS_AUTO_ENCRYPTION";
    XLFS_TRY(refuse_unsupported(variables, config));
    XLFS_TRY(take_parity(variables, config));
    if (XLFS_TRY(switch_in(variables, kAutomatic)) != true) continue;
    if (!config.master_key)
      return invalid(variables.describe(kAutomatic), " needs a master key; give kms_key_file");
    config.encrypts_all = true;
  }
  return {};
}

}  // namespace xlfs
