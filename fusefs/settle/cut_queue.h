#pragma once

#include <condition_variable>
#include <thread>
#include <vector>

#include "engine/api/peer_view.h"
#include "fusefs/settle/settler.h"

namespace xlfs {

// The fsyncs that need a cut before they can wait for the peers. One thread makes one cut for all
// the fsyncs that have gathered, so that none of them holds a thread of its own.
class CutQueue {
 public:
  CutQueue(Tree& tree, Overlay& overlay, Journal& journal, Settler& settler, PeerView* peers)
      : tree_(tree), overlay_(overlay), journal_(journal), settler_(settler), peers_(peers) {}

  // Needs the tree's lock. The queue fills in `wait.cut`.
  void add(CutWait wait);

 private:
  void run(const std::stop_token& stop);

  Tree& tree_;
  Overlay& overlay_;
  Journal& journal_;
  Settler& settler_;
  PeerView* const peers_;

  // Taken after the tree's lock.
  std::mutex mutex_;
  std::condition_variable_any added_;
  std::vector<CutWait> waits_;
  std::jthread thread_;
};

}  // namespace xlfs
