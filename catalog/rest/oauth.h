#pragma once

#include "catalog/warehouse/context.h"
#include "peersync/gateway/gateway.h"

// The token endpoint of the REST spec, which is that of OAuth2 (RFC 6749 and RFC 8693). A client's
// id and secret are an access key and its secret key.
namespace xlfs::catalog {

// Who is to get the token that a request with this form as its body asks for.
Result<Caller> grantee_of(const http::Request& request, std::string_view body,
                          const Identities& identities, Timestamp now);

// The context must outlive every request.
void add_oauth_route(Gateway& gateway, const Context& context);

}  // namespace xlfs::catalog
