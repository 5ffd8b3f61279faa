// What the supervisor and `sea-peer` say to each other, over the socket that is its standard input.
#pragma once

#include <cstdint>

namespace sea::peers {

inline constexpr const char* kProgramName = "sea-peer";

// Its arguments, in this order. The bases follow them.
enum Argument : uint8_t {
  meeting_place = 1,  // a directory that does not exist yet, in one that all the nodes share
  member,             // tells this node's run from the others
  weight,             // its part of the step
  total_weight,
  settings,  // a text that is the same for runs that can share their files
  patience,  // in nanoseconds
  first_base
};

// It answers with one of these, followed by the reason for it as text.
enum class Verdict : char {
  peers = 'p',         // the supervisor then sends the run's directory, and gets kDone once the job may start
  apart = 'a',         // no two runs have a file in common
  through_base = 'b',  // they may have, and cannot share them from node to node
};

// Each order gets kDone.
enum class Order : char { hand_over = 'h', leave_saved = 's', leave_unsaved = 'u' };
inline constexpr char kDone = 'd';

}  // namespace sea::peers
