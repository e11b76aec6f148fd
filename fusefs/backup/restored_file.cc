#include "fusefs/backup/restored_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>
#include <climits>

#include "fusefs/mapping/acl.h"
#include "peersync/backup/customer_files.h"

namespace xlfs {
namespace {

// Local failures are told apart from those of the destination by their code.
Error cannot(std::string_view what) {
  Error error = system_error(errno, concat("cannot ", what));
  if (!error.is(ErrorCode::kNoSpace, ErrorCode::kOverQuota)) error.code = ErrorCode::kIo;
  return error;
}

// Gives false unless the file has that many bytes.
bool digest_start(const Descriptor& file, uint64_t size_bytes, Digest& digest) {
  std::string block(std::min(backup::kFileBlockBytes, size_bytes), '\0');
  for (uint64_t offset = 0; offset < size_bytes;) {
    const ssize_t count =
        pread(file.get(), block.data(), std::min<uint64_t>(block.size(), size_bytes - offset),
              static_cast<off_t>(offset));
    if (count <= 0) return false;
    digest.update(std::string_view(block).substr(0, count));
    offset += count;
  }
  return true;
}

// Writes bytes at an offset, but for those that lie in a hole.
Result<void> write_around_holes(const Descriptor& file, std::span<const ByteRange> holes,
                                uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const auto hole = std::ranges::upper_bound(holes, offset, {}, &ByteRange::last);
    const bool is_in_hole = hole != holes.end() && hole->first <= offset;
    const uint64_t end = hole == holes.end() ? UINT64_MAX : is_in_hole ? hole->last : hole->first;
    auto count = static_cast<ssize_t>(std::min<uint64_t>(bytes.size(), end - offset));
    if (!is_in_hole) count = pwrite(file.get(), bytes.data(), count, static_cast<off_t>(offset));
    if (count < 0) return cannot("write it");
    bytes.remove_prefix(count);
    offset += count;
  }
  return {};
}

// Gives `sink` the file's bytes from `offset` on, which for an SSE-C object must be 0.
Result<void> fetch_entry(backup::Destination& destination, const backup::BackupCipher* cipher,
                         const RestoredEntry& entry, uint64_t offset, Digest digest,
                         const http::Sink& sink) {
  if (entry.details.customer_seal.empty()) {
    return backup::fetch_file(destination, cipher, *entry.record, entry.details, offset,
                              std::move(digest), sink);
  }
  return backup::fetch_customer_file(destination, cipher, *entry.record, entry.details,
                                     entry.customer_keys, sink);
}

Result<void> download(backup::Destination& destination, const backup::BackupCipher* cipher,
                      const Descriptor& file, const RestoredEntry& entry, uint64_t offset) {
  Digest digest(Digest::Kind::kSha256);
  if (ftruncate(file.get(), static_cast<off_t>(offset)) != 0 || !digest_start(file, offset, digest))
    return cannot("go on with it");
  XLFS_TRY(fetch_entry(
      destination, cipher, entry, offset, std::move(digest), [&](std::string_view bytes) {
        return write_around_holes(file, entry.details.holes,
                                  std::exchange(offset, offset + bytes.size()), bytes);
      }));
  if (!entry.details.holes.empty() && ftruncate(file.get(), static_cast<off_t>(offset)) != 0)
    return cannot("write it");
  return {};
}

Result<void> make_regular_file(backup::Destination& destination, const backup::BackupCipher* cipher,
                               const Descriptor& directory, const std::string& name,
                               const RestoredEntry& entry) {
  struct stat left {};
  // What somebody else has put under this name must not get the file's bytes.
  if (fstatat(directory.get(), name.c_str(), &left, AT_SYMLINK_NOFOLLOW) == 0 &&
      (left.st_mode != (S_IFREG | 0600) || left.st_uid != geteuid() || left.st_nlink != 1)) {
    unlinkat(directory.get(), name.c_str(), 0);
    left = {};
  }
  const Descriptor file(
      openat(directory.get(), name.c_str(),
             O_RDWR | O_NOFOLLOW | O_CLOEXEC | (left.st_nlink == 0 ? O_CREAT | O_EXCL : 0), 0600));
  if (!file) return cannot("make it");
  if (!entry.details.customer_seal.empty()) left.st_size = 0;
  const uint64_t offset = std::min<uint64_t>(left.st_size, entry.details.size_bytes) /
                          backup::kFileBlockBytes * backup::kFileBlockBytes;
  Result<void> written = download(destination, cipher, file, entry, offset);
  return written.is(ErrorCode::kCorrupt) && offset > 0
             ? download(destination, cipher, file, entry, 0)
             : written;
}

}  // namespace

Result<Descriptor> open_below(const Descriptor& top, std::span<const std::string> names) {
  constexpr int kFlags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
  Descriptor at(openat(top.get(), ".", kFlags));
  for (const std::string& name : names) {
    Descriptor next(openat(at.get(), name.c_str(), kFlags));
    if (!next && errno == ENOENT && (mkdirat(at.get(), name.c_str(), 0700) == 0 || errno == EEXIST))
      next = Descriptor(openat(at.get(), name.c_str(), kFlags));
    if (!next) return cannot(concat("enter the directory ", name));
    at = std::move(next);
  }
  return at;
}

Result<void> set_attributes(const Descriptor& directory, const std::string& name,
                            const Attributes& attributes) {
  const Descriptor file(openat(directory.get(), name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  struct stat found {};
  if (!file || fstat(file.get(), &found) != 0) return cannot("open it");
  if ((found.st_mode & S_IFMT) != (attributes.mode & S_IFMT))
    return Error(ErrorCode::kIo, "something else has taken its place");
  // This names the very file that was opened, even if it is a symbolic link.
  const std::string path = concat("/proc/self/fd/", file.get());
  Result<void> result;
  const auto check = [&result](int status, std::string_view what) {
    if (status != 0 && result) result = cannot(what);
    return status == 0;
  };
  // A change of owner drops the setuid bit and any capabilities, so it comes first.
  const bool has_owner =
      (found.st_uid == attributes.uid && found.st_gid == attributes.gid) ||
      check(fchownat(file.get(), "", attributes.uid, attributes.gid, AT_EMPTY_PATH),
            "set its owner, which needs root");
  for (const std::string_view acl : {kAccessAcl, kDefaultAcl}) {
    // It may have inherited one from the directory.
    if (!attributes.xattrs.contains(acl)) removexattr(path.c_str(), std::string(acl).c_str());
  }
  // The ACLs come last, since they may take away the right to set the others.
  for (const bool takes_acls : {false, true}) {
    for (const auto& [key, value] : attributes.xattrs) {
      if ((key == kAccessAcl || key == kDefaultAcl) == takes_acls)
        check(setxattr(path.c_str(), key.c_str(), value.data(), value.size(), 0),
              concat("set its attribute ", key));
    }
  }
  // Without its owner or its ACL, the file's mode could let the wrong users in.
  const mode_t mode =
      attributes.mode &
      (has_owner && (result || !attributes.xattrs.contains(kAccessAcl)) ? 07777 : 0700);
  if (!S_ISLNK(attributes.mode)) check(chmod(path.c_str(), mode), "set its mode");
  const timespec times[] = {{attributes.atime.seconds, attributes.atime.nanoseconds},
                            {attributes.mtime.seconds, attributes.mtime.nanoseconds}};
  check(utimensat(directory.get(), name.c_str(), times, AT_SYMLINK_NOFOLLOW), "set its times");
  return result;
}

Result<bool> has_content_of(backup::Destination& destination, const backup::BackupCipher* cipher,
                            const Descriptor& directory, const std::string& name,
                            const RestoredEntry& entry) {
  struct stat found {};
  if (fstatat(directory.get(), name.c_str(), &found, AT_SYMLINK_NOFOLLOW) != 0 ||
      (found.st_mode & S_IFMT) != (entry.attributes.mode & S_IFMT))
    return false;
  uint64_t size_bytes = entry.details.size_bytes;
  std::string wanted = entry.details.digest;
  if (!entry.details.customer_seal.empty()) {
    Digest plain(Digest::Kind::kSha256);
    size_bytes = 0;
    XLFS_TRY(fetch_entry(destination, cipher, entry, 0, Digest(Digest::Kind::kSha256),
                         [&](std::string_view bytes) {
                           plain.update(bytes);
                           size_bytes += bytes.size();
                           return Result<void>();
                         }));
    wanted = plain.finish();
  }
  if (S_ISLNK(found.st_mode)) {
    std::string target(PATH_MAX, '\0');
    target.resize(std::max<ssize_t>(
        readlinkat(directory.get(), name.c_str(), target.data(), target.size()), 0));
    return sha256(target) == wanted;
  }
  if (!S_ISREG(found.st_mode)) return found.st_rdev == entry.attributes.device;
  Digest digest(Digest::Kind::kSha256);
  const Descriptor file(
      openat(directory.get(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  return std::cmp_equal(found.st_size, size_bytes) && digest_start(file, size_bytes, digest) &&
         digest.finish() == wanted;
}

Result<void> make_file(backup::Destination& destination, const backup::BackupCipher* cipher,
                       const Descriptor& directory, const std::string& name,
                       const RestoredEntry& entry) {
  const mode_t type = entry.attributes.mode & S_IFMT;
  if (type == S_IFREG) return make_regular_file(destination, cipher, directory, name, entry);
  unlinkat(directory.get(), name.c_str(), 0);
  if (type != S_IFLNK)
    return mknodat(directory.get(), name.c_str(), type | 0600, entry.attributes.device) == 0
               ? Result<void>()
               : cannot("make it");
  if (entry.details.size_bytes >= PATH_MAX)
    return Error(ErrorCode::kCorrupt, "its target is too long");
  std::string target;
  XLFS_TRY(fetch_entry(destination, cipher, entry, 0, Digest(Digest::Kind::kSha256),
                       [&target](std::string_view bytes) {
                         target += bytes;
                         return Result<void>();
                       }));
  return symlinkat(target.c_str(), directory.get(), name.c_str()) == 0 ? Result<void>()
                                                                       : cannot("make it");
}

}  // namespace xlfs
