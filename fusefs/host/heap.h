#pragma once

// The program allocates with jemalloc. Under glibc a daemon with many threads creeps to several
// times the memory that it uses, since each arena keeps the most that it ever needed.
namespace xlfs {

// From now on, pages that have been free for a moment go back to the kernel even when the daemon is
// idle. This starts threads, so call it after any fork, with signals blocked.
void return_free_memory_in_background();

}  // namespace xlfs
