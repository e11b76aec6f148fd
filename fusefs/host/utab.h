#pragma once

#include "fusefs/config/site_config.h"

// For root, umount(8) saves time by asking statfs for a mount's type. That says only "fuse", so our
// helper would not run, and nothing would wait for the flush. umount(8) takes no such short cut for
// a mount that is listed in libmount's own table, /run/mount/utab. Other users never get the short
// cut, so for them these functions do nothing.
namespace xlfs {

// `options` are the values of the -o flags. mount(8) leaves it to its helper to record those that
// are meant for other programs, such as _netdev.
Result<void> list_in_utab(const SiteConfig& config, const std::vector<std::string>& options);
// Does nothing while an xlfs mount is there.
void unlist_from_utab(const std::string& mountpoint);

}  // namespace xlfs
