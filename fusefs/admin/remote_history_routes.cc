// The part of RemoteRoutes that lists, restores and compares old versions.

#include "engine/base/interruption.h"
#include "fusefs/admin/history_replies.h"
#include "fusefs/admin/remote_routes.h"
#include "fusefs/history/shared_history.h"

namespace xlfs {
namespace {

SharedHistory history_of(const RemoteParts& parts) {
  return {parts.store, parts.volume, parts.config.root_path(), parts.clock};
}

Result<HistoryView> view_in(const RemoteParts& parts, const http::Request& request,
                            std::string_view parameter) {
  return history_replies::past_view(parts.volume, parts.clock,
                                    XLFS_TRY(required(request, parameter)));
}

}  // namespace

Result<http::Response> RemoteRoutes::versions(const http::Request& request) {
  const KeyScope place = XLFS_TRY(locate(parts_.volume, request));
  Json list = Json::array();
  for (const ObjectVersion& version : XLFS_TRY(history_of(parts_).versions(place))) {
    list.push_back(history_replies::describe(version, value_of(version.system, kVersionName),
                                             list.empty(), ""));
  }
  return reply_with({{"bucket", place.bucket}, {"key", place.key}, {"versions", std::move(list)}});
}

Result<http::Response> RemoteRoutes::restore(const http::Request& request) {
  const bool dry_run = XLFS_TRY(flag(request, "dry_run"));
  const bool gives_names = XLFS_TRY(flag(request, "names"));
  if (!dry_run && parts_.config.read_only())
    return Error(ErrorCode::kReadOnly, "the store is mounted read-only; mount it without ro");
  const KeyScope place = XLFS_TRY(locate(parts_.volume, request));
  // Whatever the restore replaces is then in the history.
  XLFS_TRY(store_all(request));

  if (request.query.contains("version")) {
    if (dry_run || request.query.contains("at") || request.query.contains("to"))
      return invalid("version excludes at, to and dry_run");
    return ProgressStream::reply(request, [this, place, &request](ProgressStream&) -> Result<Json> {
      return history_replies::describe(
          XLFS_TRY(history_of(parts_).restore_version(place, request.parameter("version"))));
    });
  }
  std::optional<std::string> target;
  if (request.query.contains("to")) {
    const KeyScope into = XLFS_TRY(locate(parts_.volume, request, "to"));
    target = XLFS_TRY(history_replies::restore_target(
        into, !into.is_prefix && parts_.store.stat(into.bucket, into.key)));
  }
  const HistoryView view = XLFS_TRY(view_in(parts_, request, "at"));
  return ProgressStream::reply(request, [=, this](ProgressStream& stream) -> Result<Json> {
    const Interruption interruption([&] { return stopping_ || stream.abandoned(); });
    const RestoreOptions options =
        history_replies::streamed_restore(stream, parts_.config, dry_run, gives_names);
    Json result = history_replies::describe(XLFS_TRY(history_of(parts_).restore_tree(
        store_path_of(place), view.moment().time, target, options)));
    result.update({{"moment", view.describe()}, {"last_whole_cut", nullptr}});
    return result;
  });
}

Result<http::Response> RemoteRoutes::diff(const http::Request& request) {
  const std::string place = store_path_of(XLFS_TRY(locate(parts_.volume, request)));
  const HistoryView from = XLFS_TRY(view_in(parts_, request, "from"));
  std::optional<HistoryView> to;
  if (request.query.contains("to")) {
    to = XLFS_TRY(view_in(parts_, request, "to"));
  } else {
    XLFS_TRY(store_all(request));
  }
  return ProgressStream::reply(request, [=, this](ProgressStream& stream) {
    const Interruption interruption([&] { return stopping_ || stream.abandoned(); });
    const auto until = to ? std::optional(to->moment().time) : std::nullopt;
    return history_replies::stream_differences(
        stream, parts_.config, from, to, [&](const auto& visit) {
          return history_of(parts_).diff(place, from.moment().time, until, visit,
                                         [&stream] { return stream.go_on(); });
        });
  });
}

}  // namespace xlfs
