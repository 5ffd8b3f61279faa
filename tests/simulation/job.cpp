#include "job.h"

#include <algorithm>

namespace sea::simulation {

void Job::run() {
  for (uint32_t left = scenario_.deeds; left > 0; --left) {
    act(scenario_.mix[random_.below(scenario_.mix.size())]);
    if (scenario_.longest_pause > 0 && random_.one_in(2)) sys::sleep(random_.duration(scenario_.longest_pause));
  }
  if (held_.fd >= 0) call_(held_);
}

std::string Job::any_file() {
  if (!recent_.empty() && random_.one_in(3))
    return recent_[recent_.size() - 1 - random_.below(std::min<size_t>(recent_.size(), 2))];
  if (random_.one_in(30)) return home_ + random_.pick({"/d", "/e"});
  const std::string& directory = scenario_.directories[random_.below(scenario_.directories.size())];
  return home_ + '/' + directory + scenario_.files[random_.below(scenario_.files.size())];
}

std::string Job::any_directory() {
  return random_.one_in(30) ? any_file() : home_ + random_.pick({"/d", "/d", "/e", "/e", "/d/f", "/g"});
}

// Of a few lengths, so that some versions of a file differ in size and some do not.
std::string Job::fresh_text() {
  const std::string number = std::to_string(100 + random_.below(900));
  return '(' + number + std::string(random_.below(3), '.');
}

Answer Job::read(const std::string& path) {
  const int fd = static_cast<int>(call_({Call::open, path, "", O_RDONLY}).result);
  if (fd < 0) return {fd};
  Answer answer = call_({Call::read, path, "", 0, fd});
  call_({Call::close, path, "", 0, fd});
  return answer;
}

bool Job::write(const std::string& path, int flags, const std::string& letters) {
  const int fd = static_cast<int>(call_({Call::open, path, "", O_WRONLY | O_CREAT | flags}).result);
  if (fd < 0) return false;
  if (flags != 0) {
    call_({Call::write, path, fresh_text(), 0, fd});
    call_({Call::write, path, letters + ')', 0, fd});
  }
  if (random_.one_in(10)) call_({Call::fsync, path, "", 0, fd});
  call_({Call::close, path, "", 0, fd});
  recent_.push_back(path);
  return true;
}

bool Job::derive(const std::string& from, const std::string& to, int flags) {
  if (from == to) return false;
  Answer source = read(from);
  std::erase_if(source.text, [](char c) { return c < 'A' || c > 'Z'; });
  std::ranges::sort(source.text);
  source.text.erase(std::unique(source.text.begin(), source.text.end()), source.text.end());
  return source.result == 0 && write(to, flags, source.text);
}

void Job::hold_open() {
  if (held_.fd < 0) {
    held_.path = any_file();
    held_.fd = static_cast<int>(
        call_({Call::open, held_.path, "", O_WRONLY | O_CREAT | random_.pick({O_TRUNC, O_TRUNC, 0, 0, O_APPEND})})
            .result);
    if (held_.fd < 0) return;
    recent_.push_back(held_.path);
  } else if (random_.one_in(4)) {
    call_(held_);
    held_.fd = -1;
    return;
  } else if (random_.one_in(2)) {
    call_({Call::ftruncate, held_.path, "", 0, held_.fd});
  }
  call_({Call::write, held_.path, fresh_text(), 0, held_.fd});
}

void Job::act(Deed deed) {
  // Chosen first, since the order in which arguments are evaluated is the compiler's.
  const std::string file = any_file();
  const std::string other = any_file();
  const std::string directory = any_directory();
  switch (deed) {
    case Deed::write:
      write(file, random_.pick({O_TRUNC, O_TRUNC, O_TRUNC, O_EXCL}));
      break;
    case Deed::append:
      write(file, O_APPEND);
      break;
    case Deed::touch:
      write(file, 0);
      break;
    case Deed::read:
      read(file);
      break;
    case Deed::stat:
      call_({Call::stat, file});
      break;
    case Deed::list:
      call_({Call::list, random_.one_in(3) ? home_ : directory});
      break;
    case Deed::unlink:
      call_({Call::unlink, file});
      break;
    case Deed::rename:
    case Deed::link:
      if (call_({deed == Deed::link ? Call::link : Call::rename, file, other}).result == 0) recent_.push_back(other);
      break;
    case Deed::symlink:
      call_({Call::symlink, file, random_.pick({"a", "b", "d", "nowhere"})});
      break;
    case Deed::chmod:
      if (random_.one_in(3)) {
        call_({Call::chmod, directory, "", random_.pick({0555, 0700})});
      } else {
        call_({Call::chmod, file, "", random_.pick({0500, 0700, 0750})});
      }
      break;
    case Deed::mkdir:
      call_({Call::mkdir, directory});
      break;
    case Deed::rmdir:
      if (random_.one_in(2)) {
        for (const std::string& name : scenario_.files) call_({Call::unlink, (directory + '/').append(name)});
      }
      call_({Call::rmdir, directory});
      if (random_.one_in(3)) call_({Call::mkdir, directory});
      break;
    case Deed::rename_directory:
      call_({Call::rename, directory, any_directory()});
      break;
    case Deed::compress:
      if (derive(file, other, random_.pick({O_TRUNC, O_TRUNC, O_TRUNC, O_APPEND}))) call_({Call::unlink, file});
      break;
    case Deed::update:
      if (derive(file, other, O_TRUNC)) call_({Call::rename, other, file});
      break;
    case Deed::patch:
      for (uint32_t left = random_.pick({1, 2, 11}); left > 0 && write(file, O_NOCTTY); --left) continue;
      break;
    case Deed::hold_open:
      hold_open();
      break;
  }
}

}  // namespace sea::simulation
