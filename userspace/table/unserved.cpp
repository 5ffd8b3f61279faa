#include "table/unserved.h"

#include <cstddef>

#include "table/table.h"

namespace sea::view {
namespace {

// A symbolic link, whose text is the error's number, a space and the program's name.
constexpr std::string_view kUnservedName = "/unserved";

using UnservedText = Text<NAME_MAX + 1>;

}  // namespace

void note_unserved(std::string_view run_directory, int error) {
  UnservedText text;
  text.number(-error) << " " << program_invocation_short_name;
  sys::call(SYS_symlinkat, text.c_str(), AT_FDCWD, (TierPath{run_directory} << kUnservedName).c_str());
}

std::optional<Unserved> find_unserved(std::string_view run_directory) {
  UnservedText text;
  const long size =
      sys::readlink(AT_FDCWD, (TierPath{run_directory} << kUnservedName).c_str(), text.data(), text.capacity() - 1);
  if (size <= 0) return {};
  std::string_view rest{text.data(), static_cast<size_t>(size)};
  const auto error = static_cast<int>(take_number(rest));
  return Unserved{error, NameText{after(rest, rest.empty() ? 0 : 1)}};
}

bool works_on_base(std::string_view run_directory) {
  const Fd file{sys::open(AT_FDCWD, (TierPath{run_directory} << kTableName).c_str(), O_RDONLY | O_CLOEXEC)};
  const auto read = [&](auto& field, size_t offset) {
    return sys::call(SYS_pread64, file.get(), &field, sizeof field, offset) == sizeof field;
  };
  uint32_t version = 0;
  State state{};
  return read(version, offsetof(Header, layout_version)) && version == kLayoutVersion &&
         read(state, offsetof(Header, state)) && (state.passes_through() || state.phase == Phase::over);
}

}  // namespace sea::view
