#include "fusefs/kernel/unanswered_calls.h"

#include <unistd.h>

#include <future>
#include <set>

#include "fusefs/kernel/raw_request.h"

namespace xlfs {
namespace {

// The word of a call's block that marks it. CallEffect has the one before.
constexpr size_t kSuspectWord = 1;
constexpr auto kTimeAlone = 1s;

// Gives false if the kernel is not waiting for an answer to that request.
bool answer(int device, uint64_t unique, int error_number) {
  const fuse_out_header header{.len = sizeof header, .error = -error_number, .unique = unique};
  return write(device, &header, sizeof header) == sizeof header;
}

// An odd number answers the request's interruption instead, which changes nothing.
bool is_awaited(int device, uint64_t unique) {
  return answer(device, unique | 1, 0);
}

}  // namespace

UnansweredCalls::UnansweredCalls(int device, KeptMemory& memory) : device_(device) {
  std::set<uint64_t> seen;
  for (KeptBlock& block : memory.inherited(Kept::kCall)) {
    const fuse_in_header header = header_of(block.bytes());
    if (header.len != 0 && expects_answer(block.bytes()) && seen.insert(header.unique).second &&
        is_awaited(device, header.unique))
      calls_.push_back(std::move(block));
  }
  std::ranges::sort(calls_, {},
                    [](const KeptBlock& block) { return header_of(block.bytes()).unique; });
}

size_t UnansweredCalls::serve(const Dispatcher::Serve& serve, bool follows_fault,
                              const std::function<bool()>& is_stuck) {
  size_t refused = 0;
  bool goes_alone = follows_fault;
  for (KeptBlock& block : std::exchange(calls_, {})) {
    if (block.word(kSuspectWord).exchange(0) != 0 && follows_fault) {
      answer(device_, header_of(block.bytes()).unique, EIO);
      ++refused;
      continue;
    }
    const auto call = std::make_shared<const KeptBlock>(std::move(block));
    call->word(kSuspectWord) = goes_alone ? 1 : 0;
    std::packaged_task<void()> task(
        [serve, call = call]() mutable { serve(*std::exchange(call, nullptr)); });
    const std::future<void> served = task.get_future();
    threads_.emplace_back(std::move(task));
    if (!goes_alone || served.wait_for(kTimeAlone) == std::future_status::ready) continue;
    goes_alone = !is_stuck();
    if (goes_alone) call->word(kSuspectWord) = 0;
  }
  return refused;
}

}  // namespace xlfs
