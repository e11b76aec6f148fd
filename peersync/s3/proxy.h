#pragma once

#include "peersync/s3/routes.h"

// Answers from a peer a read of something that has not arrived here yet.
namespace xlfs::s3 {

// `miss` is why the read failed here. Both return it unless a peer can answer instead.
Reply proxy_object(Context& context, const Call& call, const Error& miss);
Reply proxy_tags(Context& context, const Call& call, const Error& miss);

}  // namespace xlfs::s3
