#include "peersync/remote/aws_profile.h"

#include <pwd.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "peersync/http/message.h"

namespace xlfs::remote {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr size_t kMaxIniBytes = kMiB;
constexpr std::string_view kProcessKey = "credential_process";
constexpr std::string_view kMetadataService = "http://169.254.169.254";

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return std::string(trim(value == nullptr ? "" : value));
}

// mount(8) and systemd may leave HOME unset.
std::string home_directory() {
  const std::string home = variable("HOME");
  const passwd* user = home.empty() ? getpwuid(geteuid()) : nullptr;
  return user == nullptr ? home : user->pw_dir;
}

std::string absolute_path(std::string path) {
  if (path.starts_with("~/")) path.replace(0, 1, home_directory());
  std::error_code ignored;
  return std::filesystem::absolute(path, ignored);
}

std::string file_named_by(const char* name, std::string_view otherwise) {
  const std::string path = variable(name);
  return absolute_path(path.empty() ? std::string(otherwise) : path);
}

// Empty if there is no such file.
Result<std::string> read_ini_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file && (errno == ENOENT || errno == ENOTDIR)) return std::string();
  std::string text(kMaxIniBytes + 1, '\0');
  if (file) file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!file.is_open() || file.bad()) return system_error(errno, concat("cannot read ", path));
  text.resize(static_cast<size_t>(file.gcount()));
  if (text.size() > kMaxIniBytes) return invalid(path, " is larger than 1 MiB");
  return text;
}

Result<void> check_printable(const AwsProfile& profile) {
  if (http::is_valid_field("Authorization", profile.credentials.access_key + profile.session_token))
    return {};
  return invalid("a control character is in the credentials from ", profile.origin);
}

bool is_quote(char letter) {
  return letter == '"' || letter == '\'';
}

std::string_view without_quotes(std::string_view text) {
  const bool is_quoted =
      text.size() >= 2 && is_quote(text[0]) && text.find(text[0], 1) == text.size() - 1;
  return is_quoted ? text.substr(1, text.size() - 2) : text;
}

// A comment starts with '#' or ';' after a space, outside quotes. A secret may hold either sign.
std::string_view without_comment(std::string_view text) {
  char quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (is_quote(text[i]) && (quote == 0 || quote == text[i])) quote = quote == 0 ? text[i] : '\0';
    const bool follows_space = i > 0 && (text[i - 1] == ' ' || text[i - 1] == '\t');
    if (quote == 0 && follows_space && (text[i] == '#' || text[i] == ';')) return text.substr(0, i);
  }
  return text;
}

std::string section_name(std::string_view heading) {
  constexpr std::string_view kProfile = "profile";
  heading = trim(heading);
  if (heading.substr(0, heading.find_first_of(" \t")) != kProfile || heading == kProfile)
    return std::string(without_quotes(heading));
  return concat(kProfile, ' ', without_quotes(trim(heading.substr(kProfile.size()))));
}

}  // namespace

Result<Metadata> read_ini_section(std::string_view text, std::string_view section) {
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  Metadata keys;
  bool is_wanted = false;
  // The indent of the last key without a value, such as "s3 =". Deeper lines are nested in it.
  size_t parent_indent = std::string_view::npos;
  size_t number = 0;
  for (const std::string_view whole : split(text, '\n')) {
    ++number;
    const std::string_view line = trim(whole);
    if (line.empty() || line[0] == '#' || line[0] == ';') continue;
    const size_t indent = whole.find_first_not_of(" \t");
    if (indent > parent_indent) continue;
    parent_indent = std::string_view::npos;
    const size_t end = line.find_first_of(line[0] == '[' ? "]" : "=:");
    if (end == std::string_view::npos) {
      return invalid("line ", number, " is neither [PROFILE] nor KEY = VALUE");
    }
    if (line[0] == '[') {
      is_wanted = section_name(line.substr(1, end - 1)) == section;
      continue;
    }
    const std::string_view value = trim(without_comment(line.substr(end + 1)));
    if (value.empty()) parent_indent = indent;
    const std::string key = to_lower(trim(line.substr(0, end)));
    // A command's quotes are for the shell.
    if (is_wanted) keys[key] = key == kProcessKey ? value : without_quotes(value);
  }
  return keys;
}

AwsSources::AwsSources(std::string profile, std::string store_url, bool uses_instance_role)
    : profile_(std::move(profile)),
      credentials_file_(file_named_by("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")),
      config_file_(file_named_by("AWS_CONFIG_FILE", "~/.aws/config")),
      store_url_(std::move(store_url)),
      token_service_url_(variable("AWS_ENDPOINT_URL_STS")) {
  if (uses_instance_role) metadata_url_ = variable("AWS_EC2_METADATA_SERVICE_ENDPOINT");
  if (uses_instance_role && metadata_url_.empty()) metadata_url_ = kMetadataService;
  from_variables_.region = variable("AWS_REGION");
  if (from_variables_.region.empty()) from_variables_.region = variable("AWS_DEFAULT_REGION");
  from_variables_.ca_bundle = variable("AWS_CA_BUNDLE");
  from_variables_.origin = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
  if (!profile_.empty()) return;
  from_variables_.credentials = {variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY")};
  from_variables_.session_token = variable("AWS_SESSION_TOKEN");
  if (!variable("AWS_WEB_IDENTITY_TOKEN_FILE").empty()) {
    identity_in_variables_ = {file_named_by("AWS_WEB_IDENTITY_TOKEN_FILE", ""),
                              variable("AWS_ROLE_ARN"), variable("AWS_ROLE_SESSION_NAME")};
  }
  profile_ = variable("AWS_PROFILE");
  if (profile_.empty()) profile_ = "default";
}

Result<Metadata> AwsSources::read_profile() const {
  Metadata keys;
  const auto add = [&keys](const std::string& path, std::string_view section) -> Result<void> {
    auto found = read_ini_section(XLFS_TRY(read_ini_file(path)), section);
    if (!found) return invalid(path, ": ", found.error().message);
    keys.merge(*found);
    return {};
  };
  XLFS_TRY(add(credentials_file_, profile_));
  XLFS_TRY(add(config_file_, concat("profile ", profile_)));
  if (profile_ == "default") XLFS_TRY(add(config_file_, profile_));
  return keys;
}

// MinIO and Ceph issue credentials on the port that serves S3. AWS has a server for it.
std::string AwsSources::token_service_url(std::string_view region) const {
  if (!token_service_url_.empty()) return token_service_url_;
  if (!store_url_.ends_with(".amazonaws.com")) return store_url_;
  return concat("https://sts.", region, region.empty() ? "" : ".", "amazonaws.com");
}

Result<void> AwsSources::find_in_profile(const Metadata& file, AwsProfile& profile,
                                         Fetcher& fetcher) const {
  const auto filed = [&file](std::string_view name) { return std::string(value_of(file, name)); };
  WebIdentity identity = identity_in_variables_;
  if (identity.token_file.empty() && file.contains("web_identity_token_file")) {
    identity = {absolute_path(filed("web_identity_token_file")), filed("role_arn"),
                filed("role_session_name")};
  }
  if (!identity.token_file.empty()) {
    profile.origin = concat("the web identity in ", identity.token_file);
    fetcher = std::bind_front(credentials_for, identity, token_service_url(profile.region));
    return {};
  }
  const bool has_keys = !filed("aws_access_key_id").empty();
  for (const std::string_view key : {"role_arn", "sso_session", "sso_start_url"}) {
    if (!file.contains(key) || (key != "role_arn" && (has_keys || file.contains(kProcessKey))))
      continue;
    return Error(ErrorCode::kUnsupported, "the profile '", profile_, "' uses ", key,
                 ", which xlfs does not; name another profile, with credential_process = ",
                 "aws configure export-credentials --profile ", profile_);
  }
  profile.origin = concat("the profile '", profile_, "' in ", credentials_file_);
  if (has_keys) {
    profile.credentials = {filed("aws_access_key_id"), filed("aws_secret_access_key")};
    profile.session_token = filed("aws_session_token");
  } else if (file.contains(kProcessKey)) {
    profile.origin = concat("the credential_process of the profile '", profile_, "'");
    fetcher = std::bind_front(credentials_from_process, filed(kProcessKey));
  }
  return {};
}

Result<AwsProfile> AwsSources::find(Fetcher& fetcher) const {
  const Metadata file = XLFS_TRY(read_profile());
  AwsProfile profile = from_variables_;
  if (profile.region.empty()) profile.region = value_of(file, "region");
  if (profile.ca_bundle.empty()) profile.ca_bundle = value_of(file, "ca_bundle");

  const Credentials& keys = profile.credentials;
  if (!metadata_url_.empty()) {
    profile.credentials = {};
    profile.origin = "the role of this instance";
    fetcher = std::bind_front(credentials_of_instance, metadata_url_);
  } else if (keys.access_key.empty() != keys.secret_key.empty()) {
    return invalid("only one of ", profile.origin, " is set; set both");
  } else if (keys.access_key.empty()) {
    XLFS_TRY(find_in_profile(file, profile, fetcher));
  }
  profile.is_fetched = fetcher != nullptr;
  if (!profile.is_fetched && (keys.access_key.empty() || keys.secret_key.empty())) {
    return Error(ErrorCode::kAccessDenied,
                 "no credentials for the store; set AWS_ACCESS_KEY_ID and ",
                 "AWS_SECRET_ACCESS_KEY, or put both keys into ", profile.origin);
  }
  XLFS_TRY(check_printable(profile));
  return profile;
}

Result<AwsProfile> AwsSources::locate() const {
  Fetcher unused;
  return find(unused);
}

Result<AwsProfile> AwsSources::load() const {
  Fetcher fetch;
  AwsProfile profile = XLFS_TRY(find(fetch));
  if (!fetch) return profile;
  Result<SessionCredentials> fetched = fetch();
  if (!fetched) {
    return Error(fetched.error().code, "no credentials from ", profile.origin, ": ",
                 fetched.error().message);
  }
  std::tie(profile.credentials, profile.session_token, profile.expires_at) =
      std::tie(fetched->credentials, fetched->session_token, fetched->expires_at);
  XLFS_TRY(check_printable(profile));
  return profile;
}

}  // namespace xlfs::remote
