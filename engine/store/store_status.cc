#include "engine/store/store_status.h"

#include <algorithm>

namespace xlfs {

int StoreStatus::count_drives(size_t set, DriveStatus::State state) const {
  return static_cast<int>(std::ranges::count_if(
      drives, [&](const DriveStatus& drive) { return drive.set == set && drive.state == state; }));
}

int StoreStatus::domain_count() const {
  int count = 0;
  for (const DriveStatus& drive : drives) count = std::max(count, drive.failure_domain);
  return count;
}

int StoreStatus::domains_to_spare() const {
  int least = domain_count();
  for (size_t set = 0; set < sets.size(); ++set) {
    std::vector<int> sizes(drives.size() + 2);
    int spare_drives = sets[set].parity;
    for (const DriveStatus& drive : drives) {
      if (drive.set != set) continue;
      drive.state == DriveStatus::State::kOnline ? ++sizes[drive.failure_domain] : --spare_drives;
    }
    std::sort(sizes.rbegin(), sizes.rend());
    int count = 0;
    while (sizes[count] > 0 && (spare_drives -= sizes[count]) >= 0) ++count;
    least = std::min(least, count);
  }
  return least;
}

}  // namespace xlfs
