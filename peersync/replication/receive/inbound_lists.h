#pragma once

#include <mutex>

#include "engine/store/local_store.h"
#include "peersync/replication/wire/notice.h"
#include "peersync/replication/wire/peer.h"

namespace xlfs {

// What each other site has announced to this one: the names of changes that are on their way, and
// its watermark. A list is kept on the drives, even after its site has left the group. Thread-safe.
class InboundLists {
 public:
  InboundLists(LocalStore& store, const Clock& clock, const Logger& logger);

  void set_peers(std::span<const Peer> peers);
  // The notice's names and watermark are durable on return. `own` is this site's standing.
  Result<wire::NoticeReply> take(wire::Notice notice, const SiteStanding& own);
  // Saves the peers' lists, with the times of their last heartbeats.
  void save();

  // These do the work of Replicator's sources(), list_inbound(), count_inbound() and
  // forget_source().
  std::vector<InboundSource> sources();
  Result<void> list(const Uuid& source, const OwedVisitor& visit);
  Result<Tally> count(const Uuid& source);
  Result<void> forget(const Uuid& source);

 private:
  // Older names, which are kept only on the drives so that memory does not grow with a backlog.
  struct Page {
    uint64_t slot = 0;
    BatchId last{};
    // The names of changes that had arrived have been taken out of the page.
    bool sifted = false;
    // The sum of the page's names. It is not saved, so after a start it is absent until counted.
    std::optional<Tally> tally;
  };
  struct InboundList {
    std::string name;
    std::optional<Timestamp> last_heard;
    std::optional<Timestamp> complete_until;
    std::optional<Cut> watermark;
    BatchId through{};
    BatchId delivered{};
    std::vector<Page> pages;
    // The newest names.
    std::vector<OwedChange> tail;
    TermId watermark_term{};
    // The last watermark without exceptions, and its term.
    std::optional<Cut> whole;
    TermId whole_term{};
    std::map<TermId, Timestamp> term_ends;
    wire::TimelinePosition timeline;
    bool is_first_copy = false;
    // The members below are not saved.
    uint64_t parked_count = 0;
    std::string parked_cause;
    SteadyTime saved_at;
  };

  static std::string encode(const InboundList& list);
  static Result<InboundList> decode(std::string_view bytes);

  std::optional<InboundList> find(const Uuid& source);
  Result<void> save_index(const Uuid& source, bool listed);
  Result<void> write_page(const Uuid& source, const Page& page, std::span<const OwedChange> names);
  // Empty if the page has been dropped meanwhile.
  Result<std::vector<OwedChange>> read_page(const Uuid& source, const Page& page);
  void clear_pages(const Uuid& source, std::span<const Page> pages);
  // Gives whether the list has changed in a way that must be saved.
  static bool take_watermark(InboundList& list, const wire::Notice& notice,
                             const SiteStanding& own);
  Result<void> sift_a_page(const Uuid& source, InboundList& list, BatchId tried);

  LocalStore& store_;
  const Clock& clock_;
  const Logger& logger_;
  // Held over writes to the drives, and taken before `mutex_`.
  std::mutex write_mutex_;
  std::mutex mutex_;
  std::map<Uuid, std::string> peer_names_;
  std::map<Uuid, InboundList> inbound_;
};

}  // namespace xlfs
