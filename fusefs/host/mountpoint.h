#pragma once

#include "fusefs/config/site_config.h"
#include "fusefs/kernel/mount.h"

// The directory that a source is mounted on: checking it, guarding it and mounting there.
//
// This folder holds what xlfs needs from the host: the mount table, mount(8)'s conventions,
// systemd, the terminal and the control socket. Much of it keeps a mistake from looking like
// success. The guard stops programs from writing into the bare mountpoint while nothing is mounted.
// DriveRegister stops an unmounted disk from passing for a new drive. utab.h makes umount(8) wait
// for the flush.
namespace xlfs {

bool is_xlfs_mountpoint(const std::string& path);

// Whether this user can mount at `config.mountpoint`. It changes nothing.
Result<void> check_can_mount(const SiteConfig& config);

// Makes the bare directory refuse writes until remove_guard(), even across a reboot. Does nothing
// while an xlfs mount covers it. Gives warnings for the caller, one line each.
Result<std::vector<std::string>> guard_mountpoint(const std::string& mountpoint);
Result<void> remove_guard(const std::string& mountpoint);

// Makes a mount with the config's switches, in place of any stale one. Gives its descriptor.
Result<Descriptor> attach_at_mountpoint(const SiteConfig& config, const Logger& logger);

// The switches that the kernel applies, and that root can change on a mount that is in use.
std::string changeable_switches(const SiteConfig& config);
// `device` is as in MountEntry. These two do nothing if another mount is at the mountpoint by now.
Result<void> change_switches(const SiteConfig& config, std::string_view device);
void detach_mount(const std::string& mountpoint, std::string_view device);

}  // namespace xlfs
