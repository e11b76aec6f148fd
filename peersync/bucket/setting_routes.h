#pragma once

#include "peersync/bucket/notifier.h"
#include "peersync/s3/routes.h"

namespace xlfs {

// GET, PUT and DELETE of a bucket's tags, CORS, lifecycle, object lock, encryption, notification
// and quota. The references must outlive the gateway's use.
void add_setting_routes(Gateway& gateway, s3::Context& context, Notifier& notifier);

}  // namespace xlfs
