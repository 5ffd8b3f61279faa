#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <random>
#include <set>
#include <sstream>

#include "catch.h"
#include "support/files.h"
#include "support/path.h"
#include "trace/analysis/findings.h"
#include "trace/format/encoding.h"
#include "trace/format/recorder.h"
#include "trace/report/reports.h"
#include "trace/report/short_names.h"

namespace sea::test {
namespace {

using namespace trace;

// A file in memory that has a path.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view contents = {}) {
    REQUIRE(write(fd_.get(), contents.data(), contents.size()) == std::ssize(contents));
  }
  [[nodiscard]] std::string path() const { return descriptor_path(fd_.get()).c_str(); }
  [[nodiscard]] std::string contents() const { return read_file(path()).value_or(""); }

 private:
  Fd fd_{memfd_create("trace", MFD_CLOEXEC)};
};

std::string trace_of(const std::vector<Event>& events, size_t per_frame = SIZE_MAX) {
  const MemoryFile file;
  TraceWriter writer{file.path()};
  for (size_t index = 0; index < events.size(); ++index) {
    writer.write(events[index]);
    if (index % per_frame == 0) writer.flush();
  }
  REQUIRE_FALSE(writer.close());
  return file.contents();
}

Analysis analysis_of(const std::string& bytes) { return analyse(MemoryFile{bytes}.path()); }

// A job in /base, written as the events that a collector would give. Each step takes a millisecond.
class Script {
 public:
  std::vector<Event> events{Beginning{0, 1'800'000'000, "ebpf", {"bash", "job.sh"}, "/base", {"/base"}, 2},
                            Exec{0, 1, {"bash", "job.sh"}}};

  void write(const std::string& path, uint64_t inode, uint64_t bytes, uint32_t flags = Open::created) {
    events.emplace_back(Open{tick(), 0, process, {1, inode}, Open::writes | flags, 0, path});
    events.emplace_back(Use{.first_time = now,
                            .last_time = tick(),
                            .process = process,
                            .inode = {1, inode},
                            .written = {bytes, 1},
                            .size = bytes});
  }
  void read(const std::string& path, uint64_t inode, uint64_t bytes) {
    events.emplace_back(Open{tick(), 0, process, {1, inode}, Open::reads, bytes, path});
    events.emplace_back(Use{.first_time = now,
                            .last_time = tick(),
                            .process = process,
                            .inode = {1, inode},
                            .read = {bytes, 1},
                            .size = bytes,
                            .ranges_read = {{0, bytes}}});
  }
  void call(PathCall::Kind kind, const std::string& path, const std::string& target = {}, uint32_t error = 0) {
    events.emplace_back(PathCall{tick(), 0, process, kind, error, path, target});
  }
  void start(uint32_t id, const std::string& program, bool piped = false) {
    events.emplace_back(Fork{tick(), process = id, 1});
    events.emplace_back(Exec{now, id, {program}, piped});
  }
  void end(uint32_t id, Nanoseconds time, Nanoseconds work, Nanoseconds waited = 0) {
    events.emplace_back(Exit{now = time, id, 0, work, 0, waited});
  }
  Analysis analysis() {
    events.emplace_back(Ending{tick(), 0});
    return analysis_of(trace_of(events));
  }

  uint32_t process = 1;
  Nanoseconds now = 0;

 private:
  Nanoseconds tick() { return now += kMillisecond; }
};

using Roles = std::map<std::string, std::string>;
Roles roles_in(const Analysis& analysis) {
  Roles roles;
  for (const File& file : analysis.files) REQUIRE(roles.emplace(file.path, name_of(file.role)).second);
  return roles;
}

std::string kinds_in(const Analysis& analysis) {
  std::string kinds;
  for (const Finding& finding : analysis.findings) kinds += finding.kind;
  return kinds;
}

Script pipeline() {
  Script job;
  job.events.emplace_back(Variable{"SUBJECT", "sub-01"});
  job.call(PathCall::make_directory, "/base/work");
  job.start(2, "/usr/bin/convert");
  job.read("/base/sub-01.nii", 10, 4000);
  job.write("/base/work/a", 11, 8000);
  job.end(2, job.now, kMillisecond);
  job.start(3, "smooth");
  job.read("/base/work/a", 11, 8000);
  job.write("/base/work/b", 12, 1000);
  job.call(PathCall::remove, "/base/work/a");
  job.call(PathCall::rename, "/base/work", "/base/out");
  job.events.emplace_back(Lost{3});
  return job;
}

Script job_in_run() {
  Script job;
  std::get<Beginning>(job.events[0]).tiers = {"/dev/shm", "/tmp"};
  const auto was_in = [&](uint32_t place) { std::get<Open>(job.events.end()[-2]).place = place; };
  job.read("/base/index", 10, 4000);
  was_in(kOnBase);
  job.events.emplace_back(Use{job.now, job.now, 1, {1, 10}, {}, {}, 0, 0, 0, 0, 0, 0, {{0, 4096}}, 1});
  job.write("/base/out", 11, 8000);
  was_in(kInFirstTier + 1);
  job.write("/base/gmon.out", 12, 100, Open::created | Open::around_view);
  was_in(kOnBase);
  job.events.emplace_back(PathCall{job.now, 0, 1, PathCall::look_up, ENOENT, "/base/a.so", "", true});
  return job;
}

void write_every_report(const Analysis& analysis) {
  std::ostringstream out;
  write_screen(analysis, 80, out);
  write_json(analysis, out);
  write_html(analysis, out);
  write_perfetto(analysis, out);
}

}  // namespace

// Run by hand when the format's version changes: build/tests/trace_test '[write-sample]'
TEST_CASE("write a sample of the current trace format", "[.write-sample]") {
  const bool is_in_run = GENERATE(false, true);
  Script job = is_in_run ? job_in_run() : pipeline();
  TraceWriter writer{SEA_FORMATS_DIR "/trace-v" + std::to_string(kTraceVersion) + (is_in_run ? "-in-run" : "")};
  for (const Event& event : job.events) writer.write(event);
  writer.write(Ending{job.now, 0});
  CHECK_FALSE(writer.close());
}

TEST_CASE("a pipeline's roles, flows and footprint, also from a trace of version 1") {
  const Analysis analysis = GENERATE(true, false) ? pipeline().analysis() : analyse(SEA_FORMATS_DIR "/trace-v1");
  CHECK(analysis.warning.empty());
  CHECK(roles_in(analysis) ==
        Roles{{"/base/sub-01.nii", "input"}, {"/base/out/a", "temporary"}, {"/base/out/b", "output"}});
  CHECK(analysis.peak_footprint == 9000);
  CHECK(analysis.footprint.back().bytes == 1000);
  CHECK(analysis.avoidable.bytes() == 16000);
  CHECK(analysis.lost_events == 3);
  CHECK(analysis.variables.at(0).value == "sub-01");
  REQUIRE(analysis.flows.size() == 3);
  CHECK(analysis.programs[analysis.flows[0].from].name == "convert");
  CHECK(analysis.programs[analysis.flows[0].to].name == "smooth");
}

TEST_CASE("what a run's base and tiers served, and its audit, also from a trace of version 1") {
  const Analysis analysis =
      GENERATE(true, false) ? job_in_run().analysis() : analyse(SEA_FORMATS_DIR "/trace-v1-in-run");
  REQUIRE(analysis.services.size() == 3);
  CHECK(analysis.services[0].traffic.bytes() == 4100);
  CHECK(analysis.services[0].page_misses == 1);
  CHECK(analysis.services[1].files == 0);
  CHECK(analysis.services[2].traffic.bytes_written == 8000);
  CHECK(analysis.files[0].size == 4000);
  CHECK(describe_audit(analysis, 1).find(R"(changed "gmon.out", and 1 more)") != std::string::npos);
  write_every_report(analysis);
}

TEST_CASE("files are followed through links, replacements and reused inode numbers") {
  Script job;
  job.write("/base/first", 1, 10);
  job.call(PathCall::link, "/base/first", "/base/linked");
  job.call(PathCall::remove, "/base/first");
  for (int version = 0; version < 3; ++version) {
    job.write("/base/state.new", 2 + version % 2, 10);
    job.call(PathCall::rename, "/base/state.new", "/base/state");
  }
  job.write("/base/gone", 5, 10);
  job.call(PathCall::remove, "/base/gone");
  job.read("/base/input", 5, 10);
  job.call(PathCall::remove, "/base/input");
  job.write("/base/#6", 6, 10, Open::created | Open::unnamed);
  job.call(PathCall::link, "/proc/self/fd/3", "/base/named");
  job.write("/base/left", 7, 10);
  job.read("/base/right", 8, 10);
  job.call(PathCall::exchange, "/base/left", "/base/right");
  job.call(PathCall::remove, "/base/right", "", EACCES);
  job.write("/base/again", 9, 10);
  job.read("/base/again", 9, 10);
  const Analysis analysis = job.analysis();
  CHECK(roles_in(analysis) == Roles{{"/base/linked", "output"},
                                    {"/base/state", "output"},
                                    {"/base/gone", "temporary"},
                                    {"/base/input", "input"},
                                    {"/base/named", "output"},
                                    {"/base/right", "output"},
                                    {"/base/left", "input"},
                                    {"/base/again", "intermediate"}});
  CHECK(analysis.files[1].traffic.bytes_written == 30);
}

TEST_CASE("a file counts from when it grew, and until it is closed if it is deleted first") {
  Script job;
  job.events.emplace_back(Open{1, 0, 1, {1, 1}, Open::writes | Open::created, 0, "/base/kept"});
  job.call(PathCall::remove, "/base/kept");
  job.write("/base/passing", 2, 500);
  job.call(PathCall::remove, "/base/passing");
  job.events.emplace_back(Growth{10, 1, {1, 1}, 300, 0, 300});
  job.events.emplace_back(Use{.first_time = 2,
                              .last_time = job.now += kSecond,
                              .process = 1,
                              .inode = {1, 1},
                              .written = {600, 2},
                              .size = 600});
  const Analysis analysis = job.analysis();
  CHECK(analysis.peak_footprint == 800);
  CHECK(analysis.footprint[1].bytes == 300);
  CHECK(analysis.footprint.back().bytes == 0);
}

TEST_CASE("a read goes to those who had written by then, and the rest to what was there before") {
  Script job;
  const auto append = [&](uint32_t process, const std::string& program, uint64_t bytes, uint64_t size) {
    job.start(process, program);
    job.write("/base/log", 1, bytes, Open::appends);
    std::get<Open>(job.events.end()[-2]).size = size - bytes;
    std::get<Use>(job.events.back()).size = size;
  };
  append(2, "first", 30, 130);
  job.start(3, "reader");
  for (int round = 0; round < 2; ++round) job.read("/base/log", 1, 130);
  append(4, "second", 1000, 1130);
  const Analysis analysis = job.analysis();
  std::string flows;
  const auto name = [&](uint32_t program) { return program == kNone ? "" : analysis.programs[program].name; };
  for (const Flow& flow : analysis.flows)
    flows += name(flow.from) + ">" + name(flow.to) + " " + std::to_string(flow.bytes) + "/" +
             std::to_string(flow.distinct_bytes) + " ";
  CHECK(flows == "second> 1000/1000 >reader 200/100 first>reader 60/30 first> 30/30 ");
}

TEST_CASE("the verdict goes by what the job waited for, and where") {
  Script job;
  std::get<Beginning>(job.events[0]).storage = {{"/base", "Lustre", true}, {"/apps", "", true}};
  const auto last_open_took = [&](Nanoseconds time) {
    job.now += std::get<Open>(job.events.end()[-2]).duration = time;
  };
  const auto make_files = [&](bool removes) {
    for (uint64_t file = 0; file < 100; ++file) {
      job.write("/base/" + std::to_string(file), file, 100);
      last_open_took(100 * kMillisecond);
      if (removes) job.call(PathCall::remove, "/base/" + std::to_string(file));
    }
  };
  std::string kind = "no_gain";
  std::string findings;
  std::string command = "cd /base && bash job.sh";
  const std::string run = "cd /base && sea run -- bash job.sh";
  SECTION("temporary files") { make_files(true), kind = "helps", findings = "slow_writes", command = run; }
  SECTION("results in one directory") { make_files(false), kind = "may_help", findings = "slow_writes", command = run; }
  SECTION("temporary files of a job that mostly sleeps") { make_files(true), job.now += 1000 * kSecond; }
  SECTION("temporary files beside a process that computes throughout") {
    job.events.emplace_back(Fork{0, 2, 1});
    make_files(true);
    job.end(2, job.now, job.now);
    findings = "slow_writes";
  }
  SECTION("temporary files on a local disk") {
    std::get<Beginning>(job.events[0]).storage[0].is_network = false;
    make_files(true), kind = "local", command = "sea policy simulate ";
  }
  SECTION("one large input") {
    job.read("/base/large", 1, 1 << 30);
    job.now += std::get<Use>(job.events.back()).read.time = 10 * kSecond;
    findings = "slow_reads";
  }
  SECTION("one large input that is mapped") {
    job.read("/base/large", 1, 0);
    std::get<Use>(job.events.back()).mapped_to_read = 1 << 30;
    job.now += 10 * kSecond, kind = "unknown", command = run;
  }
  SECTION("a walk through a tree") {
    job.events.emplace_back(PathCall{0, job.now = 10 * kSecond, 1, PathCall::list, 0, "/base/tree"});
  }
  SECTION("software on another mount") {
    for (uint64_t file = 0; file < 100; ++file) {
      job.read("/apps/env/lib/" + std::to_string(file % 10) + "/" + std::to_string(file) + ".py", file, 100);
      last_open_took(100 * kMillisecond);
    }
    kind = "helps", findings = "slow_startoutside_dir";
    command = "cd /base && sea run --dir /base --dir /apps/env/lib -- bash job.sh";
  }
  const Analysis analysis = job.analysis();
  CHECK(analysis.verdict.kind == kind);
  CHECK(kinds_in(analysis) == findings);
  CHECK_THAT(analysis.verdict.command, Catch::Matchers::StartsWith(command));
}

TEST_CASE("names that are shortened for a terminal stay apart") {
  const size_t width = GENERATE(21, 41);
  const std::string middle(60, 'x');
  std::vector<std::string> names;
  for (const char* subject : {"009", "010"}) {
    for (const char* run : {"1", "2"})
      names.push_back(
          ("work/sub-" + (subject + middle)).append("/r\u00fcn-").append(run).append(middle).append(".nii"));
  }
  const std::vector<std::string> shown = shorten_apart(names, width);
  CHECK(std::set(shown.begin(), shown.end()).size() == names.size());
  for (const std::string& name : shown) CHECK((width_of(name) <= width && name.ends_with(".nii")));
}

TEST_CASE("skew is found among workers, and not in a pipeline or a sequence") {
  enum Shape { skewed, balanced, piped, sequence };
  const Shape shape = GENERATE(skewed, balanced, piped, sequence);
  Script job;
  for (uint32_t worker = 2; worker < 6; ++worker) {
    job.start(worker, "fit", shape == piped && worker > 2);
    const Nanoseconds work = worker == 5 || shape == balanced ? 10 * kSecond : kSecond;
    const Nanoseconds started = job.now;
    job.end(worker, started + 2 * work, work);
    if (shape != sequence) job.now = started;
  }
  CHECK(kinds_in(job.analysis()) == (shape == skewed ? "skew" : ""));
}

TEST_CASE("a wait for a mutex is no finding when its holder was waiting for a core") {
  const Nanoseconds cpu_wait = GENERATE(Nanoseconds{0}, 2 * kSecond);
  Script job;
  job.start(2, "sort");
  job.events.emplace_back(Exit{.time = job.now = 4 * kSecond,
                               .process = 2,
                               .user_time = kSecond,
                               .cpu_wait = cpu_wait,
                               .mutex_wait = 2 * kSecond,
                               .threads = 2});
  CHECK(kinds_in(job.analysis()) == (cpu_wait == 0 ? "lock_wait" : ""));
}

TEST_CASE("a cut trace is read as far as it goes, wherever it is cut") {
  Script job = pipeline();
  job.events.emplace_back(Ending{job.now, 0});
  const std::string whole = trace_of(job.events, 1);
  uint64_t events = 0;
  for (size_t size = 0; size < whole.size(); ++size) {
    const MemoryFile cut{std::string_view{whole}.substr(0, size)};
    std::string message;
    try {
      const Analysis analysis = analyse(cut.path());
      CHECK(analysis.events >= events);
      events = analysis.events;
      message = analysis.warning;
    } catch (const Refusal& refusal) {
      CHECK(events == 0);
      message = refusal.what();
    }
    CHECK(message.starts_with(cut.path()));
  }
  CHECK(events == job.events.size() - 1);
}

TEST_CASE("half of a short trace gives about half of its events") {
  Script job;
  for (uint64_t file = 0; file < 2000; ++file) job.write("/base/" + std::to_string(file * 7919), file, file);
  const std::string whole = trace_of(job.events);
  CHECK(analysis_of(whole.substr(0, whole.size() / 2)).events > job.events.size() / 3);
}

TEST_CASE("a later version is refused, and later events and fields are passed over") {
  std::string bytes = trace_of(pipeline().events);
  ++bytes[std::string_view{"sea trace\n"}.size()];
  CHECK_THROWS_WITH(analysis_of(bytes), Catch::Matchers::EndsWith("read it with a newer Sea"));

  std::string_view unknown_then_longer{"\x63\x02zz\x08\x02\x07\x09"};
  Event event;
  CHECK(decode(unknown_then_longer, event) == Decoded::unknown_event);
  REQUIRE(decode(unknown_then_longer, event) == Decoded::event);
  CHECK(std::get<Lost>(event).count == 7);
}

TEST_CASE("a changed byte in a trace is never taken for data") {
  Script job = pipeline();
  job.events.emplace_back(Ending{job.now, 0});
  const std::string whole = trace_of(job.events, 4);
  const Roles expected = roles_in(analysis_of(whole));
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string damaged = whole;
    damaged[at] = static_cast<char>(damaged[at] ^ 1 << at % 8);
    try {
      const Analysis analysis = analysis_of(damaged);
      CHECK((!analysis.warning.empty() || roles_in(analysis) == expected));
    } catch (const Refusal& refusal) {
      CHECK(std::string_view{refusal.what()}.starts_with("/proc/self/fd/"));
    }
  }
}

// The checksums stop random damage early, so this mutates the events inside them. SEA_FUZZ_ROUNDS makes it longer.
TEST_CASE("fuzzed events are reported without a crash or a hang") {
  const char* asked = getenv("SEA_FUZZ_ROUNDS");
  const long rounds = asked != nullptr ? std::strtol(asked, nullptr, 10) : 1500;
  std::mt19937_64 random{1};
  Script job = pipeline();
  job.call(PathCall::link, "/base/out/b", "/base/out/a");
  job.call(PathCall::exchange, "/base/out", "/base/out/b");
  job.call(PathCall::symlink, "/base/work", "out");
  job.events.emplace_back(Growth{job.now, 3, {1, 12}, 500, 4096, 500});
  std::get<Beginning>(job.events[0]).storage = {{"/base", "NFS", true}, {"/b", "", true}};
  const std::vector<std::string> extremes{"/", "//", std::string(1, '\0'), "\xff\xff\xff\xff\xff\xff\xff\xff\x0f",
                                          "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"};
  uint64_t events_read = 0;
  for (long round = 0; round < rounds; ++round) {
    std::vector<Event> events{job.events[0]};
    for (size_t count = random() % 60; count > 0; --count) {
      std::string bytes;
      encode(job.events[1 + random() % (job.events.size() - 1)], bytes);
      for (size_t changes = random() % 3; changes > 0; --changes) {
        const std::string other =
            random() % 2 == 0 ? extremes[random() % extremes.size()] : std::string(1, static_cast<char>(random()));
        bytes.replace(2 + random() % (bytes.size() - 2), 1, other);
        bytes[1] = static_cast<char>(bytes.size() - 2);
      }
      std::string_view rest = bytes;
      if (Event event; decode(rest, event) == Decoded::event) events.push_back(std::move(event));
    }
    const Analysis analysis = analysis_of(trace_of(events));
    write_every_report(analysis);
    events_read += analysis.events;
  }
  CHECK(events_read > static_cast<uint64_t>(rounds) * 10);
}

TEST_CASE("paths are resolved through links that the job has made, even after they are gone") {
  PathResolver resolver;
  resolver.note_change({.kind = PathCall::symlink, .path = "/nowhere/link", .target = "real/deep"});
  CHECK(resolver.resolve("/nowhere/./link/../f") == "/nowhere/real/f");
  CHECK(resolver.resolve("/nowhere/link") == "/nowhere/link");
  CHECK(resolver.resolve("/nowhere/link/.") == "/nowhere/real/deep");
  CHECK(resolver.resolve("/..") == "/");
  resolver.note_change({.kind = PathCall::rename, .path = "/nowhere/link", .target = "/nowhere/other"});
  CHECK(resolver.resolve("/nowhere/other/f/") == "/nowhere/real/deep/f");
  CHECK(resolver.resolve("/nowhere/link/f") == "/nowhere/link/f");
}

TEST_CASE("only variables whose values are in a path are stored") {
  const MemoryFile file;
  TraceWriter writer{file.path()};
  Recorder recorder{
      writer, {.bases = {"/base"}}, {"SUBJECT=sub-02", "TASK=2", "OTHER=0", "TOKEN=secret", "EMPTY=", "PART=su"}};
  recorder.record(Open{.path = "/base/raw/sub-02/bold.nii"});
  recorder.record(Open{.path = "/elsewhere/secret"});
  REQUIRE_FALSE(writer.close());
  std::string names;
  for (const Variable& variable : analyse(file.path()).variables) names += variable.name + " ";
  CHECK(names == "SUBJECT TASK ");
}

}  // namespace sea::test
