#pragma once

#include <functional>
#include <optional>

#include "engine/base/clock.h"
#include "engine/base/result.h"
#include "peersync/auth/credentials.h"

// Credentials that a program or a server hands out. No error quotes a secret or a token.
namespace xlfs::remote {

struct SessionCredentials {
  Credentials credentials;
  // May be empty.
  std::string session_token;
  std::optional<Timestamp> expires_at;
};

struct WebIdentity {
  // Holds a token of an OpenID provider. Another program renews it.
  std::string token_file;
  // Each may be empty.
  std::string role_arn;
  std::string session_name;
};

// Runs a shell command that prints credentials in JSON.
Result<SessionCredentials> credentials_from_process(const std::string& command);
// Exchanges the token at a security token service (STS).
Result<SessionCredentials> credentials_for(const WebIdentity& identity, const std::string& url);
// Asks a cloud's metadata service for the credentials of the instance's role, by IMDSv2.
Result<SessionCredentials> credentials_of_instance(const std::string& url);

// These read what a program or the metadata service prints, and what STS answers.
Result<SessionCredentials> parse_credentials_json(std::string_view text);
Result<SessionCredentials> parse_credentials_xml(std::string_view text);

}  // namespace xlfs::remote
