#pragma once

#include "engine/base/clock.h"
#include "peersync/http/client.h"

// MinIO stamps each change with its own clock when it arrives, and silently drops one that is dated
// before that stamp. These put a time on one site's scale into the other's.
namespace xlfs {

// A time by MinIO's clock that is after it made this reply.
Timestamp time_after_reply(const http::ClientResponse& reply, Timestamp now);

// How to date a change so that it beats all that this site knew of or sent, and loses to a later
// change on MinIO. `minio_now` and `delivered_at` are from time_after_reply().
Timestamp date_for_minio(Timestamp stamp, Timestamp now, Timestamp minio_now,
                         Timestamp delivered_at);

// Whether MinIO is passing on a change as it makes it, having seen all that it was sent. Otherwise
// its heal is repeating an old one.
bool is_fresh_from_minio(const http::Request& request, Timestamp updated_at);

}  // namespace xlfs
