#pragma once

#include "engine/api/object.h"
#include "peersync/auth/credentials.h"

// Credentials from the AWS_* variables and the files in ~/.aws. No other source is ever asked.
namespace xlfs::remote {

struct AwsProfile {
  Credentials credentials;
  // Each may be empty.
  std::string session_token;
  std::string region;
  std::string ca_bundle;
  // Where the credentials were found, for messages.
  std::string origin;
};

// Remembers the variables and the files' paths as they were at its construction. Thread-safe.
class AwsSources {
 public:
  // A `profile` that is not empty takes the place of AWS_PROFILE and of the keys in variables.
  explicit AwsSources(std::string profile);

  // Reads the files anew.
  Result<AwsProfile> load() const;

 private:
  Result<Metadata> read_profile() const;

  AwsProfile from_variables_;
  std::string profile_;
  std::string credentials_file_;
  std::string config_file_;
};

// The keys, in lower case, of the sections of an INI file that have this name. Nested keys are
// left out. An error names a line by its number only, since it may hold a secret.
Result<Metadata> read_ini_section(std::string_view text, std::string_view section);

}  // namespace xlfs::remote
