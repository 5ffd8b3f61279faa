#include "bpf/collector/tracer.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <system_error>
#include <vector>

#include "bpf/collector/call_table.h"
#include "bpf/collector/rights.h"
#include "tracer.skel.h"

namespace sea::collector {
namespace {

constexpr const char* kKernelTypes = "/sys/kernel/btf/vmlinux";
constexpr size_t kDrainAtOnce = 1 << 20;

std::string text_of(int error) { return std::generic_category().message(error); }

// The programs read the kernel at the offsets that this file gives, so it has to be the kernel's own.
void require_kernel_types() {
  struct statfs file_system {};
  if (statfs(kKernelTypes, &file_system) == 0 && file_system.f_type == SYSFS_MAGIC) return;
  throw Refusal{std::string{"the kernel does not describe its types in "} + kKernelTypes +
                "; it must be built with CONFIG_DEBUG_INFO_BTF, and /sys must be mounted"};
}

[[noreturn]] void refuse_to_load(int error) {
  if (error == EPERM)
    throw Refusal{
        "the kernel refuses BPF programs (" + text_of(error) +
        "): CAP_BPF and CAP_PERFMON count only outside a user namespace, and seccomp or a security module may forbid "
        "them too; trace from outside the container"};
  if (error == ENOMEM) throw Refusal{"there is no memory for the BPF programs; raise the job's limit"};
  if (libbpf_probe_bpf_helper(BPF_PROG_TYPE_RAW_TRACEPOINT, BPF_FUNC_task_storage_get, nullptr) != 1)
    throw Refusal{"this kernel's BPF is missing or too old: Sea needs Linux 5.14, or 5.18 on AArch64"};
  throw Refusal{"the kernel does not accept Sea's BPF programs (" + text_of(error) +
                "); it needs CONFIG_BPF_EVENTS and CONFIG_FTRACE_SYSCALLS, and must not be locked down"};
}

// Enough for what the job's cores can make while this process waits for one. Every megabyte delays the start.
__u32 ring_size() {
  constexpr unsigned kForEachCore = 4 << 20;
  constexpr int kMostCores = 16;
  cpu_set_t cores;
  const int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : kMostCores;
  return std::bit_ceil(kForEachCore * std::clamp(count, 2, kMostCores));
}

// Returns false if the map could not be read to its end.
template <class Value, class Visitor>
bool visit_values(const bpf_map* map, const Visitor& visit) {
  std::vector<char> key(bpf_map__key_size(map));
  int error = bpf_map_get_next_key(bpf_map__fd(map), nullptr, key.data());
  for (; error == 0; error = bpf_map_get_next_key(bpf_map__fd(map), key.data(), key.data())) {
    if (Value value{}; bpf_map__lookup_elem(map, key.data(), key.size(), &value, sizeof value, 0) == 0) visit(value);
  }
  return error == -ENOENT;
}

// The kernel skips a program that is already running on the same CPU.
uint64_t skipped_runs(const bpf_object* programs) {
  uint64_t count = 0;
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, programs) {
    bpf_prog_info information{};
    __u32 size = sizeof information;
    if (bpf_obj_get_info_by_fd(bpf_program__fd(program), &information, &size) == 0)
      count += information.recursion_misses;
  }
  return count;
}

}  // namespace

Tracer::Tracer(Outbox& outbox) : outbox_{outbox} {
  require_kernel_types();
  // The verifier's log may hold kernel addresses.
  if (getuid() != 0) libbpf_set_print(nullptr);
  // For a type that this kernel lacks, libbpf would go on to search the modules, which takes CAP_SYS_ADMIN.
  bpf_object_open_opts options{};
  options.sz = sizeof options;
  options.btf_custom_path = kKernelTypes;
  programs_ = tracer_bpf__open_opts(&options);
  if (programs_ == nullptr) refuse_to_load(errno);
  TracerSettings& settings = programs_->rodata->settings;
  describe_calls(settings);
  describe_caller(settings);
  settings.page_size = sysconf(_SC_PAGESIZE);
  int error = bpf_map__set_max_entries(programs_->maps.ring, ring_size());
  if (error == 0) error = tracer_bpf__load(programs_);
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, programs_->obj) {
    if (error == 0 && program != programs_->progs.on_new_page && bpf_program__attach(program) == nullptr)
      error = -errno;
  }
  if (error != 0) refuse_to_load(-error);
  ring_ = ring_buffer__new(bpf_map__fd(programs_->maps.ring), take_record, this, nullptr);
  if (ring_ == nullptr) refuse_to_load(errno);
}

void Tracer::follow(int process, bool is_in_run) {
  programs_->bss->is_in_run = is_in_run ? 1 : 0;
  // Only advice depends on it.
  if (is_in_run) bpf_program__attach(programs_->progs.on_new_page);
  const std::vector<char> mark(bpf_map__value_size(programs_->maps.threads));
  if (const int error = bpf_map_update_elem(bpf_map__fd(programs_->maps.threads), &process, mark.data(), BPF_NOEXIST))
    throw Refusal{"the job cannot be marked for tracing (" + text_of(-error) + "); it may have been killed"};
}

int Tracer::descriptor() const { return ring_buffer__epoll_fd(ring_); }

int Tracer::take_record(void* tracer, void* record, size_t size) {
  Tracer& self = *static_cast<Tracer*>(tracer);
  self.outbox_.add({static_cast<const char*>(record), size});
  self.drained_ += size;
  return self.drained_ < kDrainAtOnce ? 0 : -EAGAIN;
}

bool Tracer::drain() {
  drained_ = 0;
  return ring_buffer__consume(ring_) == -EAGAIN;
}

void Tracer::add_leftovers() {
  const auto add = [&](auto& record, RecordType type) {
    record.header = {sizeof record, type};
    outbox_.add(bytes_of(record));
  };
  const bool all_files = visit_values<OpenFile>(programs_->maps.open_files, [&](OpenFile& file) {
    if (file.record.first_time != 0) add(file.record, kUseRecord);
  });
  const bool all_processes =
      visit_values<Process>(programs_->maps.processes, [&](Process& process) { add(process.record, kExitRecord); });
  if (!all_files || !all_processes) ++lost_at_end_;
}

void Tracer::finish() {
  std::atomic_ref{programs_->bss->stopped}.store(true);
  while (drain()) continue;
  add_leftovers();
  // From programs that were already running.
  drain();
  lost_at_end_ += skipped_runs(programs_->obj);
}

uint64_t Tracer::lost() const { return std::atomic_ref{programs_->bss->lost}.load() + lost_at_end_; }

}  // namespace sea::collector
