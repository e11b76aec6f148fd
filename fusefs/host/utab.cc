#include "fusefs/host/utab.h"

#include <libmount/libmount.h>
#include <unistd.h>

#include <memory>

#include "fusefs/host/mountpoint.h"

namespace xlfs {
namespace {

// Adds `entry` or, if that is null, removes the entry of `target`. Gives 0 or a negative errno.
int update_utab(const char* target, libmnt_fs* entry) {
  const std::unique_ptr<libmnt_update, void (*)(libmnt_update*)> update(mnt_new_update(),
                                                                        mnt_free_update);
  if (!update) return -ENOMEM;
  const int prepared = mnt_update_set_fs(update.get(), 0, target, entry);
  return prepared < 0 ? prepared : mnt_update_table(update.get(), nullptr);
}

}  // namespace

Result<void> list_in_utab(const SiteConfig& config, const std::vector<std::string>& options) {
  if (config.mountpoint.empty() || geteuid() != 0) return {};
  // Remove any entry that a killed daemon has left.
  update_utab(config.mountpoint.c_str(), nullptr);

  const std::unique_ptr<libmnt_fs, void (*)(libmnt_fs*)> entry(mnt_new_fs(), mnt_unref_fs);
  invariant(entry != nullptr, "out of memory");
  mnt_fs_set_source(entry.get(), config.source.c_str());
  mnt_fs_set_target(entry.get(), config.mountpoint.c_str());
  mnt_fs_set_fstype(entry.get(), "fuse.xlfs");
  // Only a mount with an option that the kernel does not know is listed.
  mnt_fs_set_options(entry.get(), "x-xlfs");
  for (const std::string& list : options) mnt_fs_append_options(entry.get(), list.c_str());
  const int result = update_utab(nullptr, entry.get());
  if (result >= 0) return {};
  return system_error(-result,
                      "umount(8) may not wait for the flush, so use `xlfs umount`; "
                      "cannot write /run/mount/utab");
}

void unlist_from_utab(const std::string& mountpoint) {
  if (mountpoint.empty() || geteuid() != 0 || is_xlfs_mountpoint(mountpoint)) return;
  update_utab(mountpoint.c_str(), nullptr);
}

}  // namespace xlfs
