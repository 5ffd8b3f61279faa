// Writes the trace of a job that never ran. Each kind gives the same bytes every time.
#include <algorithm>
#include <iostream>
#include <map>
#include <random>
#include <unordered_map>

#include "trace/format/trace_file.h"

namespace {

using namespace sea;
using namespace sea::trace;
using Words = std::vector<std::string>;

constexpr uint64_t kKiB = 1 << 10;
constexpr uint64_t kMiB = 1 << 20;
constexpr std::string_view kBase = "/lustre/project/study";

// A process, which keeps its own clock.
struct Task {
  uint32_t id = 0;
  Nanoseconds now = 0;
  Nanoseconds user_time = 0;
};

class Job {
 public:
  Job(const std::string& path, const std::string& backend, const Words& command) : writer_{path} {
    Beginning beginning{0, 1'790'000'000, backend, command, std::string{kBase}, {std::string{kBase}}, 8};
    beginning.storage = {{std::string{kBase}, "Lustre", true}, {"/lustre", "", true}};
    writer_.write(std::move(beginning));
  }

  uint64_t between(uint64_t low, uint64_t high) { return low + random_() % (high - low + 1); }
  void add(Event event) { writer_.write(std::move(event)); }

  Task start(const Task& parent, const Words& command, uint32_t id = 0) {
    const Task task{id != 0 ? id : next_id_++, parent.now + kMillisecond};
    add(Fork{task.now, task.id, parent.id});
    add(Exec{task.now, task.id, command});
    return task;
  }

  void compute(Task& task, uint64_t milliseconds) {
    const auto time = static_cast<Nanoseconds>(milliseconds * between(800'000, 1'200'000));
    task.now += time;
    task.user_time += time;
  }

  // `parent` waits for it.
  void end(const Task& task, Task& parent) {
    add(Exit{task.now, task.id, 0, task.user_time, task.user_time / 20, task.user_time / 50, 0, between(20, 900) * kMiB,
             1});
    parent.now = std::max(parent.now, task.now);
  }

  // A file that the job has not written has `size` bytes.
  void read(Task& task, const std::string& name, uint64_t size = 0, uint64_t call_size = kMiB) {
    const Known& file = known(name, size);
    Use use = open(task, name, Open::reads, file.size);
    use.read = transfer(task, file.size, call_size);
    use.ranges_read = {{0, file.size}};
    close(task, use, file.size);
  }

  void write(Task& task, const std::string& name, uint64_t size, uint64_t call_size = kMiB) {
    const uint32_t created = files_.contains(name) ? 0U : Open::created;
    known(name, size).size = size;
    Use use = open(task, name, Open::writes | Open::truncates | created, 0);
    use.written = transfer(task, size, call_size);
    close(task, use, size);
  }

  void call(Task& task, PathCall::Kind kind, const std::string& name, uint32_t error = 0) {
    const auto duration = static_cast<Nanoseconds>(between(200'000, 900'000));
    add(PathCall{task.now, duration, task.id, kind, error, absolute(name)});
    task.now += duration;
    if (kind == PathCall::remove) files_.erase(name);
  }

  void finish(Task root, int32_t status = 0) {
    if (root.id != 0) end(root, root);
    add(Ending{root.now, status});
    if (const IoError error = writer_.close(); error.code != 0) throw Refusal{error.message()};
  }

 private:
  struct Known {
    Inode inode;
    uint64_t size;
  };

  static std::string absolute(const std::string& name) {
    return name.starts_with('/') ? name : std::string{kBase} + "/" + name;
  }

  Known& known(const std::string& name, uint64_t size) {
    return files_.try_emplace(name, Known{{1, ++inodes_}, size}).first->second;
  }

  Use open(Task& task, const std::string& name, uint32_t flags, uint64_t size) {
    const Inode inode = files_.at(name).inode;
    add(Open{task.now, kMillisecond, task.id, inode, flags, size, absolute(name)});
    task.now += kMillisecond;
    return {.first_time = task.now, .process = task.id, .inode = inode};
  }

  Transfers transfer(Task& task, uint64_t bytes, uint64_t call_size) {
    const uint64_t calls = bytes / call_size + 1;
    const auto time = static_cast<Nanoseconds>(bytes * between(4, 8) + calls * 60'000);
    task.now += time;
    return {bytes, calls, call_size < kTinyCall ? calls : 0, 0, time};
  }

  void close(const Task& task, Use& use, uint64_t size) {
    use.last_time = task.now;
    use.size = size;
    add(std::move(use));
  }

  TraceWriter writer_;
  std::mt19937_64 random_{1};
  std::unordered_map<std::string, Known> files_;
  uint64_t inodes_ = 0;
  uint32_t next_id_ = 4000;
};

void process_subject(Job& job, Task& shell, const std::string& subject) {
  const std::string work = "work/" + subject + "/";
  const std::string out = "derivatives/" + subject + "/";
  const uint64_t size = job.between(240, 380) * kMiB;
  const auto step = [&](const Words& command, const Words& inputs, uint64_t milliseconds, const std::string& output,
                        uint64_t bytes, uint64_t call_size = kMiB) {
    Words words = command;
    words.insert(words.end(), inputs.begin(), inputs.end());
    words.push_back(output);
    Task task = job.start(shell, words);
    job.read(task, "/usr/lib/x86_64-linux-gnu/libstdc++.so.6", 2 * kMiB);
    for (const std::string& input : inputs) job.read(task, input, input.starts_with("atlas") ? 60 * kMiB : size / 2);
    job.compute(task, milliseconds);
    job.write(task, output, bytes, call_size);
    job.end(task, shell);
  };
  const auto remove = [&](const Words& names) {
    Task task = job.start(shell, {"rm"});
    for (const std::string& name : names) job.call(task, PathCall::remove, work + name);
    job.end(task, shell);
  };
  job.call(shell, PathCall::make_directory, "work/" + subject);
  step({"mrconvert"}, {"raw/" + subject + "/dwi.nii.gz"}, 2500, work + "dwi.mif", size);
  step({"dwidenoise"}, {work + "dwi.mif"}, 6000, work + "denoised.mif", size);
  step({"mrdegibbs"}, {work + "denoised.mif"}, 2000, work + "unringed.mif", size);
  remove({"dwi.mif", "denoised.mif"});
  step({"mrregister"}, {work + "unringed.mif", "atlas/template.nii"}, 5000, work + "warp.mif", size / 3);
  step({"mrtransform"}, {work + "unringed.mif", work + "warp.mif"}, 1500, out + "aligned.mif", size / 2);
  step({"mrregister"}, {out + "aligned.mif", "atlas/template.nii"}, 2500, work + "residual.mif", size / 2);
  step({"dwi2tensor"}, {out + "aligned.mif"}, 4000, out + "tensor.mif", size / 4);
  remove({"unringed.mif", "warp.mif", "residual.mif"});
  step({"python3", "metrics.py"}, {out + "tensor.mif"}, 2000, out + "fa.csv", 12 * kMiB, 200);
}

// Eight subjects on four workers, and then a summary of them all.
void write_pipeline(const std::string& path) {
  const Words command{"bash", "preprocess.sh", "--jobs", "4", "raw", "derivatives"};
  Job job{path, "ebpf", command};
  Task root = job.start({}, command);
  std::vector<Task> workers(4, root);
  Words subjects;
  for (char number = '1'; number <= '8'; ++number) {
    subjects.push_back(std::string{"sub-0"} + number);
    Task& worker =
        *std::min_element(workers.begin(), workers.end(), [](const Task& a, const Task& b) { return a.now < b.now; });
    Task shell = job.start(worker, {"bash", "subject.sh", subjects.back()});
    process_subject(job, shell, subjects.back());
    job.end(shell, worker);
    root.now = std::max(root.now, worker.now);
  }
  Task summary = job.start(root, {"python3", "group.py"});
  for (const std::string& subject : subjects) job.read(summary, "derivatives/" + subject + "/fa.csv");
  job.compute(summary, 6000);
  job.write(summary, "derivatives/group/mean_fa.nii", 220 * kMiB);
  job.end(summary, root);
  job.finish(root);
}

// Markup and stray bytes in every name. Also lost events, an unseen program, a process id used twice, one that
// never ends, programs that
// read each other's files and their own, and files that are in use together or after their process has ended.
void write_hostile(const std::string& path) {
  const Words names{"<img src=x onerror=alert(1)>",
                    "</script><script>alert(2)</script>",
                    "<!--<script>",
                    "bad-\xe9",
                    "line\nbreak",
                    "\"quoted\" 'and' back\\slash",
                    "&amp; {{data}} ${x}",
                    "__proto__",
                    "photo\xe2\x80\xaegnp.sh",  // NOLINT(misc-misleading-bidirectional): shows as photohs.png
                    "\xf0\x9f\xa7\xa0 brain",
                    std::string(255, 'w')};
  const auto file_of = [&](size_t index) { return names[index] + "/" + names[index]; };
  Job job{path, "preload", names};
  Task root = job.start({}, names);
  for (int round = 0; round < 2; ++round) {
    for (size_t index = 0; index < names.size(); ++index) {
      const std::string& name = names[index];
      Task task = job.start(root, {name, name}, 77);
      job.add(Exec{task.now, task.id, {name, name}, false, index == 0});
      job.write(task, file_of(index), (index + 1) * kMiB);
      job.read(task, file_of(index));
      job.read(task, file_of((index + 1) % names.size()), kMiB);
      job.end(task, root);
    }
  }
  Task overlapping = job.start(root, {"paste"});
  for (int index = 0; index < 6; ++index) {
    Task thread = overlapping;
    job.write(thread, "together/" + std::to_string(index), 4 * kMiB);
    overlapping.now += 3 * kMillisecond;
  }
  job.end(overlapping, root);
  job.start(root, {"left-running"});
  job.add(Lost{1234});
  job.finish(root, 3);
}

// Sixteen subjects at once, whose paths and commands differ only in the middle.
void write_fmriprep(const std::string& path) {
  const Words command{"fmriprep", "raw", "derivatives", "participant"};
  Job job{path, "ebpf", command};
  Task root = job.start({}, command);
  const Task start = root;
  for (int number = 101; number <= 116; ++number) {
    const std::string subject = std::to_string(number).substr(1);
    const std::string work = "work/fmriprep_23_2_wf/single_subject_" + subject +
                             "_wf/func_preproc_ses_baseline_task_rest_acq_multiband_run_1_wf/bold_std_trans_wf/";
    Task worker = job.start(start, {"/opt/conda/envs/fmriprep/bin/python3", "/opt/conda/bin/run_workflow.py", work});
    for (const char* step : {"mcflirt", "antsApplyTransforms"}) {
      const std::string output =
          work + "_std_target_MNI152NLin2009cAsym.res2/" + step + "/vol0000_xform-00000_merged.nii.gz";
      Task task = job.start(worker, {step, "--output", output});
      job.compute(task, 3000);
      job.write(task, output, (step[0] == 'm' ? 200 : 20) * kMiB);
      job.end(task, worker);
    }
    job.end(worker, root);
  }
  job.finish(root);
}

void write_empty(const std::string& path) { Job{path, "ebpf", {"true"}}.finish({}); }

// 25,000 processes, 300,000 files in as many directories as processes, and more than a million file events.
void write_million(const std::string& path) {
  const Words command{"make", "-j16"};
  Job job{path, "ebpf", command};
  Task root = job.start({}, command);
  std::vector<Task> workers(16, root);
  for (size_t number = 0; number < 25'000; ++number) {
    Task& worker = workers[number % workers.size()];
    const std::string directory = "work/sub-" + std::to_string(number / 250) + "/run-" + std::to_string(number);
    Task task = job.start(worker, {"python3", "stage" + std::to_string(number % 40) + ".py", directory});
    job.call(task, PathCall::look_up, "/opt/python/lib/missing.py", ENOENT);
    for (int slice = 0; slice < 12; ++slice) {
      const std::string name = directory + "/slice-" + std::to_string(slice) + ".nii";
      job.write(task, name, job.between(1, 256) * kKiB);
      if (slice % 3 != 0) job.read(task, name);
      if (slice % 4 == 1) job.call(task, PathCall::remove, name);
    }
    job.compute(task, job.between(10, 200));
    job.end(task, worker);
    root.now = std::max(root.now, worker.now);
  }
  job.finish(root);
}

}  // namespace

int main(int count, char** arguments) try {
  const std::map<std::string, void (*)(const std::string&)> kinds{{"pipeline", write_pipeline},
                                                                  {"hostile", write_hostile},
                                                                  {"empty", write_empty},
                                                                  {"million", write_million},
                                                                  {"fmriprep", write_fmriprep}};
  if (count != 3 || !kinds.contains(arguments[1]))
    throw Refusal{"usage: make_trace pipeline|hostile|empty|million|fmriprep FILE"};
  kinds.at(arguments[1])(arguments[2]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
