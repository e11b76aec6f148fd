#pragma once

#include "engine/api/object.h"
#include "peersync/remote/fetched_credentials.h"

// Finds credentials as the AWS tools do, from the AWS_* variables and the files in ~/.aws.
namespace xlfs::remote {

struct AwsProfile {
  Credentials credentials;
  // Each may be empty.
  std::string session_token;
  std::string region;
  std::string ca_bundle;
  // Where the credentials were found, for messages.
  std::string origin;
  // They come from a program or a server, rather than from a file or a variable.
  bool is_fetched = false;
  std::optional<Timestamp> expires_at;
};

// Remembers the variables and the files' paths as they were at its construction. Thread-safe.
class AwsSources {
 public:
  // A `profile` that is not empty takes the place of AWS_PROFILE and of the credentials in
  // variables. `store_url` issues credentials for a web identity, unless a variable names another
  // server. The cloud's metadata service is asked only with `uses_instance_role`.
  explicit AwsSources(std::string profile, std::string store_url = {},
                      bool uses_instance_role = false);

  // Reads the files anew, and fetches the credentials if they have to be fetched.
  Result<AwsProfile> load() const;
  // As load(), but it runs no program and asks no server, so fetched credentials are left empty.
  Result<AwsProfile> locate() const;

 private:
  using Fetcher = std::function<Result<SessionCredentials>()>;

  Result<Metadata> read_profile() const;
  // `fetcher` is set if the credentials have to be fetched.
  Result<AwsProfile> find(Fetcher& fetcher) const;
  Result<void> find_in_profile(const Metadata& file, AwsProfile& profile, Fetcher& fetcher) const;
  std::string token_service_url(std::string_view region) const;

  AwsProfile from_variables_;
  WebIdentity identity_in_variables_;
  std::string profile_;
  std::string credentials_file_;
  std::string config_file_;
  std::string store_url_;
  std::string token_service_url_;
  // Empty unless the instance's role is to be used.
  std::string metadata_url_;
};

// The keys, in lower case, of the sections of an INI file that have this name. Nested keys and
// comments are left out, and so are the quotes round a section's words or a value. An error names a
// line by its number only, since it may hold a secret.
Result<Metadata> read_ini_section(std::string_view text, std::string_view section);

}  // namespace xlfs::remote
