#pragma once

#include "peersync/auth/access.h"
#include "peersync/auth/payload.h"

namespace xlfs {

struct Authentication {
  Caller caller;
  PayloadClaim claim;
};

// Checks a request's signature, in its headers or its query, or on a Unix socket its user. A
// request with no signature is anonymous. The body is not touched.
Result<Authentication> authenticate(const http::Request& request, const Identities& identities,
                                    Timestamp now);

// As authenticate(), for a route with Route::signed_for_tables. It verifies the body too, but calls
// `body` only if the access key is known.
using WholeBody = std::function<Result<std::string_view>()>;
Result<Authentication> authenticate_for_tables(const http::Request& request, const WholeBody& body,
                                               const Identities& identities, Timestamp now);

bool is_presign_parameter(std::string_view name);

}  // namespace xlfs
