#include "intercept/programs/machine_code.h"

#include <algorithm>

#include "bpf/system_calls.h"
#include "support/path.h"

namespace sea::view {
namespace {

// How far ahead of the call its number may be loaded, in bytes. The arguments are set up in between.
constexpr size_t kReach = 64;

// Also those that give names back, and the one that makes a ring, through which any of these can go.
bool is_path_call(uint32_t number) {
  using syscalls::Kind;
  const syscalls::SystemCall call = syscalls::describe(number);
  if (call.kind == Kind::other_look_up || call.kind == Kind::other_change) return false;
  if (call.kind == Kind::set_timevals) return call.subject.descriptor == syscalls::kWorkingDirectory;  // not futimesat
  return call.takes_path() || call.kind == Kind::list || call.kind == Kind::old_list ||
         call.kind == Kind::get_working_directory || call.kind == Kind::make_ring;
}

uint32_t word_at(std::string_view code, size_t offset) {
  uint32_t word = 0;
  std::memcpy(&word, code.data() + offset, sizeof word);
  return word;
}

#ifdef __x86_64__

uint8_t byte_at(std::string_view code, size_t offset) { return offset < code.size() ? code[offset] : 0; }

// The ModRM byte at the start of `code`, and the address that follows it.
size_t operand_length(std::string_view code) {
  const unsigned mode = byte_at(code, 0) >> 6;
  const unsigned base = byte_at(code, 0) & 7;
  if (mode == 3) return 1;
  const bool indexed = base == 4;
  const bool absolute = mode == 0 && (indexed ? byte_at(code, 1) & 7 : base) == 5;
  return (indexed ? 2 : 1) + (mode == 2 || absolute ? 4 : mode);
}

// The length of the first instruction, if it is of a kind that sets up an argument and leaves rax alone. Otherwise 0.
size_t setup_length(std::string_view code) {
  const uint8_t rex = (byte_at(code, 0) & 0xf0) == 0x40 ? byte_at(code, 0) : 0;
  size_t length = rex != 0 ? 1 : 0;
  unsigned opcode = byte_at(code, length++);
  if (opcode == 0x0f) opcode = 0x0f00 | byte_at(code, length++);
  if (length > code.size()) return 0;

  const bool names_rax = (opcode & 7) == 0 && (rex & 1) == 0;
  if ((opcode & ~7U) == 0xb8) return names_rax ? 0 : length + ((rex & 8) != 0 ? 8 : 4);  // mov a constant
  if ((opcode & ~7U) == 0x58) return names_rax ? 0 : length;                             // pop
  if (opcode == 0x6a) return length + 1;                                                 // push a constant
  if (opcode == 0x68) return length + 4;

  const uint8_t operands = byte_at(code, length);
  const bool register_is_rax = (operands & 0x38) == 0 && (rex & 4) == 0;
  const bool other_is_rax = (operands & 0xc7) == 0xc0 && (rex & 1) == 0;
  length += operand_length(after(code, length));
  switch (opcode) {
    case 0x03:
    case 0x0b:
    case 0x23:
    case 0x2b:
    case 0x33:
    case 0x63:
    case 0x8b:
    case 0x8d:
    case 0x0fb6:
    case 0x0fb7:
      return register_is_rax ? 0 : length;  // arithmetic, mov and lea into the register
    case 0x01:
    case 0x09:
    case 0x21:
    case 0x29:
    case 0x31:
    case 0x89:
      return other_is_rax ? 0 : length;  // ... and out of it
    case 0x83:
    case 0xc1:
    case 0xc6:
      return other_is_rax ? 0 : length + 1;  // ... and with a constant
    case 0x81:
    case 0xc7:
      return other_is_rax ? 0 : length + 4;
    default:
      return 0;
  }
}

bool only_sets_up_arguments(std::string_view code) {
  while (!code.empty()) {
    const size_t length = setup_length(code);
    if (length == 0 || length > code.size()) return false;
    code = after(code, length);
  }
  return true;
}

// The bytes of `syscall` also turn up inside other instructions, and small numbers are loaded everywhere. So the
// instructions from the load onwards must end exactly where `lead` does.
bool ends_ready_for_path_call(std::string_view lead) {
  for (size_t start = lead.size() - std::min(lead.size(), kReach); start < lead.size(); ++start) {
    const std::string_view rest = after(lead, start);
    const auto loads = [&](uint32_t number, size_t length) {
      return is_path_call(number) && only_sets_up_arguments(after(rest, length));
    };
    const bool into_r8 = start > 0 && (byte_at(lead, start - 1) & 0xf7) == 0x41;
    // mov to eax, mov to rax, and the push and pop of code that is optimised for size.
    if (rest.size() >= 5 && starts_with(rest, "\xb8") && !into_r8 && loads(word_at(rest, 1), 5)) return true;
    if (rest.size() >= 7 && starts_with(rest, "\x48\xc7\xc0") && loads(word_at(rest, 3), 7)) return true;
    if (byte_at(rest, 0) == 0x6a && byte_at(rest, 2) == 0x58 && loads(byte_at(rest, 1), 3)) return true;
  }
  return false;
}

#endif

}  // namespace

#ifdef __x86_64__

bool has_inline_path_call(std::string_view code) {
  // `syscall` is 0f 05, of which the second byte is much the rarer.
  for (size_t last = code.find('\x05', 1); last != std::string_view::npos; last = code.find('\x05', last + 1)) {
    if (code[last - 1] == '\x0f' && ends_ready_for_path_call(before(code, last - 1))) return true;
  }
  return false;
}

#else

bool has_inline_path_call(std::string_view code) {
  constexpr uint32_t kSupervisorCall = 0xd4000001;  // svc 0
  constexpr uint32_t kLoadNumber = 0x52800008;      // movz to w8 or x8
  constexpr uint32_t kLoadNumberMask = 0x7fe0001f;
  size_t reach_ends = 0;
  for (size_t offset = 0; offset + sizeof(uint32_t) <= code.size(); offset += sizeof(uint32_t)) {
    const uint32_t instruction = word_at(code, offset);
    if (instruction == kSupervisorCall && offset < reach_ends) return true;
    if ((instruction & kLoadNumberMask) == kLoadNumber)
      reach_ends = is_path_call(instruction >> 5 & 0xffff) ? offset + kReach : 0;
  }
  return false;
}

#endif

}  // namespace sea::view
