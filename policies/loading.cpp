#include "policies/loading.h"

#include <unistd.h>

#include "support/error.h"
#include "support/fd.h"
#include "support/units.h"

namespace sea::policy {
namespace {

// Reads no further than the limit, so that a device or an endless pipe is refused at once.
std::string read_policy(const std::string& path) {
  const Fd file{sys::open(AT_FDCWD, path.c_str(), O_RDONLY | O_CLOEXEC)};
  std::string text(kMaxPolicyBytes + 1, '\0');
  size_t size = 0;
  long got = file.get();
  while (file && size < text.size() && (got = sys::call(SYS_read, file.get(), &text[size], text.size() - size)) > 0)
    size += got;
  if (got < 0)
    throw Refusal{IoError{static_cast<int>(-got), "--policy", path}.message() +
                  "; name a policy file that you can read"};
  if (size == text.size())
    throw Refusal{"--policy " + printable(path) + " is larger than " + format_size(kMaxPolicyBytes) +
                  "; is it the right file?"};
  text.resize(size);
  return text;
}

}  // namespace

Policy load(const std::string& name) { return parse(read_policy(name), name); }

Variables variables_for(const std::vector<std::string>& command) {
  Variables variables{{}, command};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (const size_t equals = text.find('='); equals != std::string_view::npos)
      variables.environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return variables;
}

}  // namespace sea::policy
