#pragma once

#include "engine/base/clock.h"
#include "peersync/http/client.h"

// MinIO stamps each change with its own clock when it arrives, and silently drops a change that is
// dated before that stamp. These functions translate times between the two sites' clocks.
namespace xlfs {

// Gives a time, by MinIO's clock, that is later than when MinIO made this reply.
Timestamp time_after_reply(const http::ClientResponse& reply, Timestamp now);

// Dates a change so that it beats all that this site knew of or sent, and loses to a later change
// on MinIO. `minio_now` and `delivered_at` are from time_after_reply().
Timestamp date_for_minio(Timestamp stamp, Timestamp now, Timestamp minio_now,
                         Timestamp delivered_at);

// Whether MinIO is sending a change as it makes it, and so has seen all that it was sent. Otherwise
// MinIO's heal is repeating an old change.
bool is_fresh_from_minio(const http::Request& request, Timestamp updated_at);

}  // namespace xlfs
