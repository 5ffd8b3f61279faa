// How the nodes of a step find each other.
//
// The first to make the meeting place leads. It leaves a card there, which only this user can read, with its address
// and the job's secret. The others report to it, and it gives them all the same verdict.
#pragma once

#include <memory>

#include "peers/orders.h"
#include "peers/transport.h"

namespace sea::peers {

struct Introduction {
  std::string place;
  std::string member;
  int64_t weight = 0;
  int64_t total_weight = 0;
  std::string settings;
  Nanoseconds patience = 0;
  std::vector<std::string> bases;
};

struct Meeting {
  Verdict verdict = Verdict::through_base;
  std::string reason;
  // These are for Verdict::peers.
  std::unique_ptr<Transport> transport;
  NodeId self = 0;
  std::vector<std::string> hosts;
};

// Blocks, for up to about twice the patience.
Meeting meet(const Introduction& own);

}  // namespace sea::peers
