#pragma once

#include "peersync/auth/access.h"

// Bearer tokens, and the session tokens of temporary credentials.
//
// A token names the access key that it was made from, its parent, and is signed with that key's
// Caller::token_secret. Nothing is stored, so a token is good on every site that knows its parent,
// and for no longer than the parent is. The parent's owner could make such a token too, so what a
// token says may only ever take rights away. xlfs-formats(5) describes the format.
namespace xlfs {

struct Token {
  std::string text;
  Timestamp expires;
};

struct TemporaryCredentials {
  Credentials keys;
  Token session_token;
};

// Both give a token that lasts until `until`, or until the caller's own credentials expire if that
// is sooner. Only root and accounts can have tokens, and temporary credentials no bearer token.
Result<Token> issue_bearer_token(const Caller& caller, Timestamp until);
// The credentials have those of the caller's rights that `policy` allows too, or all if it is "".
Result<TemporaryCredentials> issue_credentials(const Caller& caller, Timestamp until,
                                               std::string_view policy);

// Whether the token says that it was made from this access key. That proves nothing.
bool claims_parent(std::string_view token, std::string_view access_key);
// The parent of a bearer token. Fails with the status 401.
Result<Caller> open_bearer_token(std::string_view token, const Identities& identities,
                                 Timestamp now);
// The caller of the temporary credentials that have this access key and session token. It is still
// to be checked that the request was signed with their secret key.
Result<Caller> open_session_token(std::string_view access_key, std::string_view token,
                                  const Identities& identities, Timestamp now);

}  // namespace xlfs
