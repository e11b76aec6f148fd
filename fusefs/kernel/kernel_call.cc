#include "fusefs/kernel/kernel_call.h"

#include <cstring>

#include "fusefs/kernel/raw_request.h"

namespace xlfs {
namespace {

// A failure that any call reports, since a right or a limit caused it.
bool is_refusal(int error_number) {
  return contains(std::array{EACCES, EPERM, EROFS, EDQUOT, ENOSPC}, error_number);
}

}  // namespace

KernelCall::KernelCall(KernelCallList& list, std::string_view request)
    : list_(list), request_(request) {
  const std::lock_guard lock(list_.mutex_);
  place_ = list_.calls_.insert(list_.calls_.end(), this);
}

KernelCall::~KernelCall() {
  {
    const std::lock_guard lock(list_.mutex_);
    list_.calls_.erase(place_);
  }
  if (!act_) return;
  act_->took = steady_now() - began_;
  act_->waited_for = waits_for_;
  list_.watch_->note(std::move(*act_));
}

void KernelCall::serve(const std::function<void()>& work) {
  // It is described first, since afterwards its file may have another name, and its caller be gone.
  if (ActivityWatch* const watch = list_.watch_; watch != nullptr && expects_answer(request_)) {
    const bool wants_all = watch->wants_all();
    const bool wants_change =
        !wants_all && watch->wants_changes_and_refusals() && is_change(request_);
    const auto handle = wants_all || wants_change ? written_handle(request_) : std::nullopt;
    const bool is_further = handle && !list_.files_.handles.note_write(*handle);
    if (wants_all || (wants_change && !is_further)) {
      act_ = describe_request(request_, list_.files_.lookups);
      act_->is_further_write = is_further;
    }
  }
  current_ = this;
  WaitReason::report_to(&waits_for_);
  work();
  WaitReason::report_to(nullptr);
  current_ = nullptr;
}

uint64_t KernelCall::unique() const {
  return header_of(request_).unique;
}

void KernelCall::note_failure(int error_number) {
  if (list_.watch_ == nullptr || !(is_refusal(error_number) || is_change(request_))) return;
  if (!act_ && list_.watch_->wants_changes_and_refusals())
    act_ = describe_request(request_, list_.files_.lookups);
  if (act_) act_->refusal = strerrorname_np(error_number);
}

std::shared_ptr<void> KernelCall::outlast_thread() {
  struct Copy {
    Copy(KernelCallList& list, std::string_view request)
        : block(list.files_.memory.keep(Kept::kCall, request)), call(list, block.bytes()) {}
    KeptBlock block;
    KernelCall call;
  };
  auto copy = std::make_shared<Copy>(list_, request_);
  copy->call.act_ = std::exchange(act_, std::nullopt);
  WaitReason::report_to(&copy->call.waits_for_);
  const std::lock_guard lock(list_.mutex_);
  copy_ = copy;
  return copy;
}

std::vector<Act> KernelCallList::slower_than(std::chrono::nanoseconds time) {
  std::vector<std::tuple<std::string, std::chrono::nanoseconds, const char*>> slow;
  {
    const std::lock_guard lock(mutex_);
    const SteadyTime now = steady_now();
    for (const KernelCall* call : calls_) {
      if (!call->copy_ && now - call->began_ >= time)
        slow.emplace_back(call->request_.substr(0, kMostDescribedBytes), now - call->began_,
                          call->waits_for_);
    }
  }
  std::vector<Act> acts;
  for (const auto& [request, took, waits_for] : slow) {
    Act& act = acts.emplace_back(describe_request(request, files_.lookups));
    act.took = took;
    act.waited_for = waits_for;
  }
  return acts;
}

}  // namespace xlfs
