#pragma once

#include "fusefs/admin/admin_call.h"
#include "fusefs/history/history.h"
#include "fusefs/history/tree_diff.h"

// What the routes for the past share, on a site and on a mount of a URL.
namespace xlfs::history_replies {

// The view that `name` stands for, which must not be in the future.
Result<HistoryView> past_view(Volume& volume, const Clock& clock, std::string_view name);

Json describe(const RestoreReport& report);
// One entry of the list of versions. `replication` may be empty.
Json describe(const ObjectVersion& version, std::string_view id, bool is_current,
              std::string_view replication);

// The store path of the directory that a restore copies into.
Result<std::string> restore_target(const KeyScope& into, bool is_file);
// Options that report a restore's progress, and with `gives_names` its files, to the stream.
RestoreOptions streamed_restore(ProgressStream& stream, const SiteConfig& config, bool dry_run,
                                bool gives_names);

// Sends each difference that `compare` visits, and gives the result of the call.
Result<Json> stream_differences(
    ProgressStream& stream, const SiteConfig& config, const HistoryView& from,
    const std::optional<HistoryView>& to,
    const std::function<Result<void>(const TreeDiff::Visitor&)>& compare);

}  // namespace xlfs::history_replies
