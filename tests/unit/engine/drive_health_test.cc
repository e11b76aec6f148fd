// How the store tells that a drive is failing, slow or hung.

#include <doctest/doctest.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <thread>

#include "engine/base/text.h"
#include "engine/drive/direct_memory.h"
#include "engine/drive/drive_set.h"
#include "engine/drive/file_operations.h"
#include "engine/drive/posix_drive.h"
#include "tests/support/engine/test_store.h"

namespace {

std::atomic<bool> direct_reads_fail = false;

}  // namespace

// Takes the place of the C library's.
extern "C" ssize_t pread(int fd, void* buf, size_t nbytes, off_t offset) {
  if (!direct_reads_fail) return syscall(SYS_pread64, fd, buf, nbytes, offset);
  errno = EIO;
  return -1;
}

namespace xlfs {
namespace {

TEST_CASE("the faults of a disk outlast a restart, and end when it is replaced") {
  TestStore site({.background = true});
  site.make_bucket("books");
  site.put("books", "a", pattern_bytes(2 * kMiB + 9, 7)).take();
  site.drive(1).set_fault([](FaultyDrive::Call call, const std::string& path) {
    return call == FaultyDrive::Call::kRead && path.ends_with("part.1") ? EIO : 0;
  });
  site->heal({.deep = true}, {}).take();
  site.drive(1).set_fault({});
  const auto errors = [&site](int drive) { return site->status().drives[drive].io_errors; };
  const uint64_t counted = errors(1);
  CHECK(counted > 0);
  CHECK(errors(0) == 0);
  site.restart();
  while (errors(1) == 0) std::this_thread::yield();
  CHECK(errors(1) >= counted);
  site.drive(1).replace();
  site->heal({}, {}).take();
  while (errors(1) > 0) std::this_thread::sleep_for(10ms);
  CHECK_FALSE(site->status().drives[1].last_fault_at);
}

TEST_CASE("reads go round a drive that does not answer, long before it counts as hung") {
  TestStore site({.background = true});
  site.make_bucket("books");
  const std::string bytes = pattern_bytes(12 * kMiB, 3);
  site.put("books", "a", bytes).take();
  for (int drive = 0; drive < 4; ++drive) site.drive(drive).forget_cache();
  const auto open = site->open("books", "a").take();
  int found_slow = 0;
  // Two of the drives hold the data, and the other two are never waited for.
  for (int drive = 0; drive < 4 && found_slow == 0; ++drive) {
    site.drive(drive).hang();
    std::string read(bytes.size(), '\0');
    for (uint64_t at = 0; at < bytes.size(); at += kMiB)
      open->parts[0]->read(at, std::span(read).subspan(at, kMiB)).take();
    CHECK((read == bytes));
    const DriveStatus status = site->status().drives[drive];
    CHECK(status.state == DriveStatus::State::kOnline);
    found_slow += status.is_slow ? 1 : 0;
    site.drive(drive).hang(false);
  }
  CHECK(found_slow == 1);
}

TEST_CASE("the preferred drives take turns, and a slow one comes last") {
  TestStore site;
  DriveSet drives(site.drives(), 2, 30s, site.logger());
  for (const int position : drives.all()) drives.set_online(position);
  CHECK(drives.preferred(drives.all(), 3, 0).bits() == 0b0111);
  CHECK(drives.preferred(drives.all(), 3, 6).bits() == 0b1101);
  CHECK(drives.preferred(DriveMask(0b1010), 1, 1).bits() == 0b1000);
  CHECK(drives.preferred(DriveMask(0b1010), 3, 1).bits() == 0b1010);
  CHECK(drives.preferred(DriveMask(), 1, 1).empty());
  drives.health(2).note_read_time(1h);
  drives.wait_briefly(*drives.start_read(drives.all(), [](Drive&, int) { return Result<void>(); }));
  for (uint64_t spread = 0; spread < 4; ++spread)
    CHECK(drives.preferred(drives.all(), 3, spread).bits() == 0b1011);
  CHECK(drives.preferred(DriveMask(0b0110), 2, 0).bits() == 0b0110);
}

TEST_CASE("a drive that is busy listing is not taken for hung") {
  constexpr auto kTimeout = 200ms;
  const Logger logger(Logger::Level::kOff);
  DriveSet drives({make_posix_drive("/")}, 0, kTimeout, logger);
  const Outcomes outcomes = drives.run(drives.all(), [&](Drive& drive, int) -> Result<void> {
    XLFS_TRY(drive.attach(false));
    // Nothing but the listing itself shows progress here.
    for (const SteadyTime end = steady_now() + 2 * kTimeout; steady_now() < end;)
      XLFS_TRY(drive.list(""));
    return {};
  });
  CHECK(outcomes.failures.empty());
}

TEST_CASE("a direct read reports the disk's error") {
  const std::string directory = concat("/var/tmp/xlfs-test.", getpid());
  const auto drive = make_posix_drive(directory);
  drive->attach(true).take();
  write_file(*drive, "file", pattern_bytes(kDirectAlignment, 1)).take();
  const DirectMemory memory(kDirectAlignment);
  direct_reads_fail = true;
  const auto read = drive->read_direct("file", 0, {memory.data(), kDirectAlignment});
  direct_reads_fail = false;
  std::filesystem::remove_all(directory);
  CHECK(read.is(ErrorCode::kIo));
}

}  // namespace
}  // namespace xlfs
