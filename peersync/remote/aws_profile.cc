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

std::string file_named_by(const char* name, std::string_view otherwise) {
  std::string path = variable(name);
  if (path.empty()) path = otherwise;
  if (path.starts_with("~/")) path.replace(0, 1, home_directory());
  std::error_code ignored;
  return std::filesystem::absolute(path, ignored);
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

std::string section_name(std::string_view heading) {
  std::string name;
  for (const std::string_view word : split(heading, ' ')) {
    if (!trim(word).empty()) name += concat(name.empty() ? "" : " ", trim(word));
  }
  return name;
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
    const std::string_view value = trim(line.substr(end + 1));
    if (value.empty()) parent_indent = indent;
    if (is_wanted) keys[to_lower(trim(line.substr(0, end)))] = value;
  }
  return keys;
}

AwsSources::AwsSources(std::string profile)
    : profile_(std::move(profile)),
      credentials_file_(file_named_by("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")),
      config_file_(file_named_by("AWS_CONFIG_FILE", "~/.aws/config")) {
  from_variables_.region = variable("AWS_REGION");
  if (from_variables_.region.empty()) from_variables_.region = variable("AWS_DEFAULT_REGION");
  from_variables_.ca_bundle = variable("AWS_CA_BUNDLE");
  from_variables_.origin = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
  if (!profile_.empty()) return;
  from_variables_.credentials = {variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY")};
  from_variables_.session_token = variable("AWS_SESSION_TOKEN");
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

Result<AwsProfile> AwsSources::load() const {
  const Metadata file = XLFS_TRY(read_profile());
  const auto filed = [&file](const char* name) { return std::string(value_of(file, name)); };
  AwsProfile profile = from_variables_;
  if (profile.region.empty()) profile.region = filed("region");
  if (profile.ca_bundle.empty()) profile.ca_bundle = filed("ca_bundle");

  Credentials& keys = profile.credentials;
  if (keys.access_key.empty() != keys.secret_key.empty()) {
    return invalid("only one of ", profile.origin, " is set; set both");
  }
  if (keys.access_key.empty()) {
    keys = {filed("aws_access_key_id"), filed("aws_secret_access_key")};
    profile.session_token = filed("aws_session_token");
    profile.origin = concat("the profile '", profile_, "' in ", credentials_file_);
    for (const char* helper : {"role_arn", "credential_process", "sso_session", "sso_start_url"}) {
      if (!file.contains(helper) || (!keys.access_key.empty() && !file.contains("role_arn"))) {
        continue;
      }
      return Error(ErrorCode::kUnsupported, "the profile '", profile_, "' uses ", helper,
                   ", which xlfs does not; ",
                   "give it keys, as `aws configure export-credentials` prints them");
    }
  }
  if (keys.access_key.empty() || keys.secret_key.empty()) {
    return Error(ErrorCode::kAccessDenied,
                 "no credentials for the store; set AWS_ACCESS_KEY_ID and ",
                 "AWS_SECRET_ACCESS_KEY, or put both keys into ", profile.origin);
  }
  if (!http::is_valid_field("Authorization", keys.access_key + profile.session_token)) {
    return invalid("a control character is in the credentials from ", profile.origin);
  }
  return profile;
}

}  // namespace xlfs::remote
