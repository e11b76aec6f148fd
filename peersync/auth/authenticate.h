#pragma once

#include "peersync/auth/access.h"
#include "peersync/auth/payload.h"
#include "peersync/protocol/form_data.h"

namespace xlfs {

struct Authentication {
  Caller caller;
  PayloadClaim claim;
};

// Checks a request's signature, in its headers or its query, or on a Unix socket its user. A
// request with no signature is anonymous. The body is not touched.
Result<Authentication> authenticate(const http::Request& request, const Identities& identities,
                                    Timestamp now);

// As authenticate(), for a route with Route::signing_names. It verifies the body too, but calls
// `body` only if the access key is known.
using WholeBody = std::function<Result<std::string_view>()>;
Result<Authentication> authenticate_with_body(const http::Request& request, const WholeBody& body,
                                              std::span<const std::string_view> signing_names,
                                              const Identities& identities, Timestamp now);

// Whose signature a request claims to have. `session_token` is "" unless the request gives one.
Result<Caller> find_signer(std::string_view access_key, std::string_view session_token,
                           const Identities& identities, Timestamp now);

// What follows the scheme in the Authorization header, if that is `scheme`, such as "bearer".
std::optional<std::string_view> authorization_by(std::string_view scheme,
                                                 const http::Request& request);

// Checks the signature of a form's policy, but not what the policy says. A form with no signature
// is anonymous.
Result<Caller> authenticate_form(const FormFields& fields, const Identities& identities,
                                 Timestamp now);

// Whether the request claims to be signed in its query.
bool is_presigned(const http::Request& request);
bool is_presign_parameter(std::string_view name);

}  // namespace xlfs
