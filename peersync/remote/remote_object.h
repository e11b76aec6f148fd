#pragma once

#include "engine/api/object.h"
#include "peersync/http/client.h"

// An object as S3 describes it, and how the file system's metadata rides in its headers.
namespace xlfs::remote {

struct RemoteObject {
  uint64_t size_bytes = 0;
  // In whole seconds, which is all that HEAD tells.
  Timestamp modified;
  // Without quotes.
  std::string etag;
  // Empty unless the bucket keeps versions. A listing never gives the id.
  std::string version_id;
  // Its user metadata, content headers and storage settings, packed. Absent after a listing that
  // lacked them.
  std::optional<std::string> fields;
  // Whether `fields` were read so long after `modified` that any later change has another time.
  bool has_lasting_fields = false;
  // These two are known only from the reply to a HEAD or a GET.
  bool is_encrypted = false;
  bool may_have_tags = false;
  // Its bytes cannot be read or copied until the store has restored them. A listing does not tell
  // of a restored copy.
  bool is_archived = false;
  // It was asked for by its version id, which may be "null", and so need not be the current one.
  bool is_pinned = false;

  void set_fields(const http::Headers& headers);
};
using ObjectPtr = std::shared_ptr<const RemoteObject>;

// An object, and where it is.
struct Location {
  std::string bucket;
  std::string key;
  ObjectPtr object;
};

// Whether a header says how the store keeps an object: its encryption, class, tags or redirection.
bool is_storage_setting(std::string_view name);

bool is_archive_class(std::string_view storage_class);

// The object's fields as the store has them, including xlfs's own.
Metadata unpacked_fields(const RemoteObject& object);

// Describes the object from the reply to a HEAD, or to a GET of any range.
Result<ObjectPtr> object_from_reply(const http::ClientResponse& reply);
std::string version_id_in(const http::ClientResponse& reply);

// The UUID that stands for one of S3's version ids, which may be any text.
VersionId id_for(std::string_view version_id);

// The object as a version, with its fields and no parts. An object that another tool copied to
// `key` loses its inode number here.
ObjectVersion version_of(std::string_view key, const RemoteObject& object);
http::Headers headers_for(std::string_view key, const Metadata& user, const Metadata& system);
// Drops the user metadata that is neither a POSIX attribute nor xlfs's own.
http::Headers without_foreign_metadata(const http::Headers& headers);

// As SharedStore::check_fits. What fits goes on fitting whatever its mode, owner and times become.
Result<void> check_fits_s3(std::string_view key, const Metadata& user, const Metadata& system);

// rclone stores the symlink NAME as a plain object, NAME.rclonelink.
constexpr std::string_view kRcloneLinkSuffix = ".rclonelink";
bool is_rclone_link(std::string_view key, const RemoteObject& object);

std::string in_quotes(std::string_view etag);

}  // namespace xlfs::remote
