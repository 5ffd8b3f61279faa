// What `sea run` and its recorder say to each other, over a socket that keeps messages apart. In order:
//
//   recorder: it has the trace's file          run: the run's directory          recorder: it has a collector
//   job: its process id                        recorder: the job's variables
//   run: the job's wait status                 recorder: the totals
//
// The recorder can refuse in place of any of its messages, and then ends.
#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "launch/job.h"

namespace sea::trace {

// The first word of each of the recorder's messages is empty, or else the reason for a refusal.
using Words = std::vector<std::string>;

inline void say(int socket, const Words& words) {
  std::string bytes;
  for (const std::string& word : words) bytes.append(word).push_back('\0');
  send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

// Empty if the other end has gone.
inline Words hear(int socket) {
  const auto peek = [&] { return TEMP_FAILURE_RETRY(recv(socket, nullptr, 0, MSG_PEEK | MSG_TRUNC)); };
  ssize_t size = peek();
  // An end that closes with a message unread causes this error once, ahead of its own last words.
  if (size < 0 && errno == ECONNRESET) size = peek();
  if (size <= 0) return {};
  std::string bytes(size, '\0');
  recv(socket, bytes.data(), bytes.size(), 0);
  bytes.pop_back();
  return split(bytes, '\0');
}

// The words of the last message.
enum Total : uint8_t { kBackendName = 1, kEvents, kLostEvents, kTraceBytes, kCallsAroundView, kFirstAroundView };

}  // namespace sea::trace
