#pragma once

#include "peersync/group/remote_site.h"

// What `mc admin replicate` prints.
namespace xlfs {

// GET /status. Each peer is asked what it holds, and counts as empty if it does not answer.
Result<std::string> format_site_status(const SiteContext& site, const http::Request& request);

// PUT /remove
std::string format_removal(const std::vector<std::string>& untold);

// PUT /resync/op, and one line of GET /minio/admin/v3/metrics.
std::string format_resync_operation(std::string_view operation, const ResyncStatus& status);
std::string format_resync_progress(const Uuid& peer, const std::optional<ResyncStatus>& status,
                                   Timestamp now, bool is_final);

}  // namespace xlfs
