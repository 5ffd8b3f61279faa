#include "promises.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "support/text.h"

namespace sea::simulation {
namespace {

template <class Visit>
void for_each_below(const Inode& directory, const std::string& prefix, const Visit& visit) {
  for (const auto& [name, entry] : directory.names) {
    visit(prefix + name, *entry.inode);
    if (entry.inode->is_directory()) for_each_below(*entry.inode, prefix + name + '/', visit);
  }
}

Tree tree_below(const Inode& directory, const std::string& prefix) {
  Tree tree;
  for_each_below(directory, prefix, [&](const std::string& path, const Inode& inode) {
    tree[path] = summary_of(inode.status()) + ' ' + inode.contents.text();
  });
  return tree;
}

uint32_t inputs_in(std::string_view text) {
  uint32_t inputs = 0;
  for (const char c : text) inputs |= c >= 'A' && c <= 'Z' ? 1U << (c - 'A') : 0;
  return inputs;
}

// The inputs that any crash of the base's server would leave something of.
uint32_t durable_inputs(const Inode* inode) {
  if (inode == nullptr) return 0;
  uint32_t inputs = inputs_in(inode->durable);
  for (const auto& [name, entry] : inode->names) {
    uint32_t certain = adapter::is_temporary_name(name) ? 0 : durable_inputs(entry.inode);
    for (const Inode* earlier : entry.earlier) certain &= durable_inputs(earlier);
    inputs |= certain;
  }
  return inputs;
}

std::string text_of(const Answer& answer) {
  if (answer.result >= 0) return answer.text.empty() ? "ok" : answer.text;
  const char* name = strerrorname_np(static_cast<int>(-answer.result));
  return name != nullptr ? name : std::to_string(answer.result);
}

bool changes_names(const Call& call) {
  return call.type == Call::open ? (call.argument & O_CREAT) != 0 : call.type < Call::stat;
}

bool is_ordinary_error(long result) {
  constexpr std::array kErrors{ENOENT, EEXIST, ENOTDIR, EISDIR, ENOTEMPTY, EINVAL, ELOOP, EACCES, EPERM};
  return std::ranges::count(kErrors, -result) > 0;
}

std::string home_in(const std::string& path) { return path.substr(0, path.find('/')); }

}  // namespace

void Promises::begin() {
  for_each_below(kernel_.mount("base"), "",
                 [&](const std::string&, const Inode& inode) { versions_.insert(inode.durable); });
  if (scenario_.sharing == Sharing::none) wanted_ = protected_ = durable_inputs(&kernel_.mount("base"));
}

void Promises::end_process() {
  kernel_.kill(kernel_.process());
  kernel_.scheduler.yield();
}

// After a lost write Sea saves a file beside the one that it would have replaced. It must then not report success.
void Promises::note_wrong_answer(const std::string& message) {
  if (!lost_write_) fail(message);
  wrong_answer_ = message;
  end_process();
}

Tree Promises::plain_tree(const std::string& home) const {
  return tree_below(*kernel_.mount("plain").find(home), home + '/');
}

// The plain directory goes first, so that it never has an input that the job is in the middle of giving up.
Answer Promises::call_plain_directory(const Call& call) {
  const Kernel::Instantly instantly;
  const bool changes = changes_names(call) || call.type == Call::write || call.type == Call::ftruncate;
  const Misfortunes& misfortunes = scenario_.misfortunes;
  if (call.type == Call::link || (changes && misfortunes.kills + misfortunes.faults + misfortunes.refused_writes > 0))
    before_call_[home_in(call.path)] = plain_tree(home_in(call.path));
  if (calls_under_way_ == 0) in_replacements_before_rename_ = 0;
  if (call.type == Call::rename) in_replacements_before_rename_ = inputs_in_replacements();
  if (call.type == Call::unlink) in_removed_replacements_ |= inputs_only_in_replacement(call.path);
  Call plain = call;
  if (call.fd >= 0) plain.fd = plain_descriptors_.at({kernel_.process().id, call.fd});
  Answer answer = call_kernel("/plain/", plain);
  if (!changes) return answer;
  Inputs left = wanted_ = 0;
  for_each_below(kernel_.mount("plain"), "", [&](const std::string& path, const Inode& inode) {
    const Inputs inputs = inputs_in(inode.contents.text());
    left |= inputs;
    if (!scenario_.has_action(path, "scratch")) wanted_ |= inputs;
  });
  protected_ &= left;
  once_only_scratch_ |= left & ~wanted_;
  return answer;
}

void Promises::note_names(const Call& call, int calls) {
  if (scenario_.sharing != Sharing::other_node || !changes_names(call)) return;
  for (const std::string& path : {call.path, call.other}) {
    NameUse& use = uses_[std::string{last_component(path)}];
    use = {use.calls + calls, kernel_.scheduler.now()};
  }
  // The job may have opened any of these through a link.
  if (call.type == Call::symlink) link_targets_.insert(call.other);
  if (call.type != Call::open) return;
  for (const std::string& name : link_targets_) uses_[name].last = kernel_.scheduler.now();
}

Answer Promises::call(const Caller& sea, const Call& call) {
  kernel_.trace(call.text());
  const bool is_exact = scenario_.sharing == Sharing::none;
  const Answer expected = is_exact ? call_plain_directory(call) : Answer{};
  note_names(call, 1);
  ++calls_under_way_;
  Answer answer = sea(call);
  --calls_under_way_;
  note_names(call, -1);
  kernel_.scheduler.note_progress();
  kernel_.trace("  = " + text_of(answer));
  if (call.type == Call::write) versions_.insert(kernel_.inode_of(call.fd)->contents.text());

  if (answer.result < 0 && !is_ordinary_error(answer.result)) {
    // A documented limit: an update whose holders cannot be moved gets no second name.
    const bool is_refused_link = scenario_.is_slow && call.type == Call::link && answer.result == -EXDEV;
    if (!had_fault_ && !is_refused_link)
      fail("error: " + call.text() + " gave " + text_of(answer) + " though nothing had failed");
    end_process();
  }
  if (!is_exact) return answer;
  compare(call, answer, expected);
  before_call_.erase(home_in(call.path));
  check_inputs();
  return answer;
}

void Promises::compare(const Call& call, const Answer& answer, const Answer& expected) {
  if (call.type == Call::open && answer.result >= 0 && expected.result >= 0) {
    plain_descriptors_[{kernel_.process().id, static_cast<int>(answer.result)}] = static_cast<int>(expected.result);
  } else if (answer != expected) {
    note_wrong_answer("answer: " + call.text() + " gave " + text_of(answer) + ", but a plain directory " +
                      text_of(expected));
  }
}

void Promises::add_to_tree(const Caller& sea, const std::string& path, Tree& tree) {
  const auto ask = [&](const Call& call) {
    Answer answer = sea(call);
    // Before the job can read a file that it has appended to, the base must take the appends.
    if (scenario_.is_slow && had_fault_ && answer.result < 0 && !is_ordinary_error(answer.result)) end_process();
    if (answer.result < 0) note_wrong_answer("last look: " + call.text() + " gave " + text_of(answer));
    return answer;
  };
  const Answer status = ask({Call::stat, path});
  const mode_t mode = std::stoi(status.text, nullptr, 8);
  std::string contents;
  if (S_ISLNK(mode)) contents = ask({Call::readlink, path}).text;
  if (S_ISREG(mode)) {
    const auto fd = static_cast<int>(ask({Call::open, path, "", O_RDONLY}).result);
    contents = ask({Call::read, path, "", 0, fd}).text;
    ask({Call::close, path, "", 0, fd});
  }
  tree[path] = status.text + ' ' + contents;
  if (!S_ISDIR(mode)) return;
  const std::string names = ask({Call::list, path}).text;
  for (size_t start = 0; start < names.size(); start = names.find(' ', start) + 1)
    add_to_tree(sea, path + '/' + names.substr(start, names.find(' ', start) - start), tree);
}

void Promises::take_last_look(const Caller& sea) {
  Tree tree;
  for (const auto& home : kernel_.mount("plain").names) add_to_tree(sea, home.first, tree);
  if (const std::string wrong = difference_from_plain(tree, true); !wrong.empty())
    note_wrong_answer("the view differs from a plain directory: " + wrong);
  last_look_ = std::move(tree);
}

void Promises::before_unlink(const Inode& inode, std::string_view name) {
  // Known gap: a removal that the job is waiting for does not wait for scratch, which would never arrive.
  if (calls_under_way_ > 0) excused_ = once_only_scratch_;
  // Known gap: replacements are not ordered, and a full base gives up a replaced file before its new version arrives.
  if (was_full_) excused_ |= replaced_out_of_order_;
  if (was_full_ && kernel_.process().actor == Actor::mover)
    given_up_for_room_.insert(inode.path().substr(std::strlen("/base/")));
  if (scenario_.has_action(name, "direct")) give_up_in_place(inode);
  // No file system can remove a name only if it is still the file that was just looked at.
  if (kernel_.process().actor != Actor::mover || inode.maker != Actor::other_node || !inode.seen_by_mover) return;
  if (const NameUse& use = uses_[std::string{name}]; use.calls > 0 || use.last >= inode.made_at) return;
  const std::string message =
      "removed: the mover removed " + inode.path() + ", which another node wrote after the job last touched that name";
  // Known gap: Sea knows a file that the job has written in place by its inode number alone.
  if (!inode.number_is_reused) fail(message);
  known_gap_ = message;
}

// What the job has written at a name that the base has, and the base's file lacks.
Promises::Inputs Promises::inputs_only_in_replacement(const std::string& path) const {
  std::array<std::optional<Inputs>, 2> held;
  for (const size_t side : {0, 1}) {
    for_each_below(kernel_.mount(side == 0 ? "plain" : "base"), "", [&](const std::string& each, const Inode& inode) {
      if (each == path) held[side] = inputs_in(inode.contents.text());
    });
  }
  const auto [written, on_base] = held;
  return written && on_base ? *written & ~*on_base : 0;
}

Promises::Inputs Promises::inputs_in_replacements(const Inode* replaced) const {
  std::set<std::string> on_base = given_up_for_room_;
  for_each_below(kernel_.mount("base"), "", [&](const std::string& path, const Inode&) { on_base.insert(path); });
  Inputs inputs = in_removed_replacements_ | (calls_under_way_ > 0 ? in_replacements_before_rename_ : 0);
  // One that has arrived may not be durable yet, and the job may have removed it since.
  for_each_below(kernel_.mount("base"), "", [&](const std::string&, const Inode& inode) {
    if (&inode != replaced && replaced_by_mover_.contains(inode.path())) inputs |= inputs_in(inode.contents.text());
  });
  for_each_below(kernel_.mount("plain"), "", [&](const std::string& path, const Inode& inode) {
    if (on_base.contains(path)) inputs |= inputs_in(inode.contents.text());
  });
  return inputs;
}

// Known gaps: a replacement does not wait for scratch, nor for another replacement. Two files that swap contents
// have no safe order.
void Promises::before_replacement(const Inode& inode) {
  if (scenario_.has_action(inode.name, "direct")) give_up_in_place(inode);
  if ((inputs_in(inode.durable) & protected_) != 0)
    excused_ = once_only_scratch_ | (kernel_.process().actor == Actor::mover ? inputs_in_replacements(&inode) : 0);
  if (kernel_.process().actor != Actor::mover) return;
  replaced_out_of_order_ |= inputs_in(inode.durable) & inputs_in_replacements(&inode);
  replaced_by_mover_.insert(inode.path());
}

// A documented limit: the job truncates some files in place, and removes those at `direct` paths, as without Sea.
void Promises::give_up_in_place(const Inode& inode) {
  if (kernel_.process().actor == Actor::job) protected_ &= ~inputs_in(inode.contents.text());
}

void Promises::check_whole(const Inode& directory) const {
  for (const auto& [name, entry] : directory.names) {
    const Inode& inode = *entry.inode;
    if (inode.is_directory() && !adapter::is_temporary_name(name)) check_whole(inode);
    if (!inode.is_file() || inode.maker != Actor::mover || inode.written_by_job || inode.is_updated ||
        adapter::is_temporary_name(name))
      continue;
    const std::string contents = inode.contents.text();
    if (!versions_.contains(contents))
      fail("torn: " + inode.path() + " holds " + printable(contents) + ", which the job never wrote");
    // A base that has no room for a second copy has the first one updated in place.
    const bool may_be_updating = (was_full_ || kernel_.has_faulted_as_if_full) && versions_.contains(inode.durable);
    // A log goes from one version to the next by one write at its end.
    const bool is_growing =
        inode.is_extended && versions_.contains(inode.durable) && contents.starts_with(inode.durable);
    if (inode.durable != contents && !may_be_updating && !is_growing)
      fail("torn: " + inode.path() + " has its name before its data is durable");
  }
}

void Promises::check_inputs() {
  if (protected_ == 0) return;
  const Inputs missing = protected_ & ~durable_inputs(&kernel_.mount("base"));
  // At a `direct` path the job removes and replaces files itself, as it would without Sea.
  if (kernel_.process().actor == Actor::job && scenario_.has_rule("direct")) protected_ &= ~missing;
  const auto message = [](Inputs lost) {
    return std::string{"input: a crash now would leave neither input "} +
           static_cast<char>('A' + std::countr_zero(lost)) + " nor anything that the job made of it";
  };
  if (const Inputs excused = missing & protected_ & std::exchange(excused_, 0)) {
    known_gap_ = message(excused);
    protected_ &= ~excused;
  }
  if (const Inputs lost = missing & protected_ & wanted_) fail(message(lost));
}

void Promises::check_base() {
  check_whole(kernel_.mount("base"));
  check_inputs();
}

void Promises::check_durable(const Inode& directory) const {
  for_each_below(directory, "", [&](const std::string& path, const Inode& inode) {
    if (adapter::is_temporary_name(last_component(path))) fail("litter: " + path + " is left on the base");
    if (inode.unsynced_names) fail("unsynced: Sea reported success, but the names in " + path + " are not durable");
    if (inode.is_file() && inode.durable != inode.contents.text() && !scenario_.has_action(path, "scratch"))
      fail((inode.lost_writes ? "lost write" : "unsynced data") + (": Sea reported success, but " + path) +
           " is not durable");
  });
}

std::string Promises::difference(Tree found, Tree expected, bool with_scratch) const {
  for (Tree* tree : {&found, &expected}) {
    // A scratch name stays if it stands for something that the base had.
    const bool drops_scratch = !with_scratch && scenario_.has_rule("scratch");
    if (drops_scratch)
      std::erase_if(*tree, [&](const auto& item) { return scenario_.has_action(item.first, "scratch"); });
    // One that goes takes a link with it. So does a rename that was killed while it waited for the base to count that.
    if (!drops_scratch && calls_under_way_ == 0) continue;
    for (auto& [path, text] : *tree) {
      if (const size_t links = text.find(" links "); links != std::string::npos)
        text.erase(links, text.find(' ', links + 7) - links);
    }
  }
  for (const auto& [path, text] : found) {
    const auto other = expected.find(path);
    if (other == expected.end()) return (path + " should not exist, and is ").append(printable(text));
    if (other->second != text)
      return (path + " is ").append(printable(text)).append(" and should be ").append(other->second);
  }
  for (const auto& [path, text] : expected) {
    if (!found.contains(path)) return (path + " is missing, and should be ").append(text);
  }
  return {};
}

std::string Promises::difference_from_plain(const Tree& tree, bool with_scratch) const {
  if (scenario_.sharing != Sharing::none) return {};
  for (const auto& [home, entry] : kernel_.mount("plain").names) {
    const Tree part{tree.lower_bound(home + '/'), tree.lower_bound(home + '0')};
    std::string wrong = difference(part, plain_tree(home), with_scratch);
    const auto before = before_call_.find(home);
    if (!wrong.empty() && (before == before_call_.end() || !difference(part, before->second, with_scratch).empty()))
      return wrong;
  }
  return {};
}

// Known gap: the job may go on writing to a file on the base after it has removed or replaced its name. Recovery
// cannot tell that from another node's change, so it leaves the file there.
std::string Promises::file_spared_by_recovery(const Tree& base) const {
  std::string spared;
  const Tree expected = last_look_ ? *last_look_ : tree_below(kernel_.mount("plain"), "");
  const auto was_absent = [&](const std::string& path) {
    const auto before = before_call_.find(home_in(path));
    return !expected.contains(path) || (before != before_call_.end() && !before->second.contains(path));
  };
  const bool is_known = last_look_ || scenario_.sharing == Sharing::none;
  for_each_below(kernel_.mount("base"), "", [&](const std::string& path, const Inode& inode) {
    const auto beside = base.lower_bound(path + ".sea-recovered");
    const bool is_set_aside = beside != base.end() && beside->first.starts_with(path + ".sea-recovered");
    const bool is_unwanted = is_known ? was_absent(path) : inode.durable != inode.contents.text() && !inode.lost_writes;
    if (inode.written_by_job && (is_set_aside || is_unwanted)) spared = path;
  });
  return spared;
}

void Promises::check_ending(adapter::Ending ending, bool was_recovered) {
  check_base();
  // With a slow base, one process may have a copy or the base's file open while another changes the file.
  const bool needed_holders = scenario_.is_slow && scenario_.sharing != Sharing::none && kernel_.has_hidden_holders;
  const auto fail_unless_hidden = [&](const std::string& message) {
    needed_holders ? static_cast<void>(known_gap_ = message) : fail(message);
  };
  if (ending != adapter::Ending::saved) {
    if (!had_fault_ && scenario_.sharing != Sharing::other_node)
      fail_unless_hidden("status: Sea failed though nothing else had");
    return;
  }
  if (!wrong_answer_.empty()) fail(wrong_answer_);
  const Tree base = tree_below(kernel_.mount("base"), "");
  if (const std::string spared = was_recovered ? file_spared_by_recovery(base) : ""; !spared.empty()) {
    known_gap_ = "recovery left " + spared + ", which the job had removed or replaced";
    return;
  }
  check_durable(kernel_.mount("base"));
  if (const std::string wrong = difference_from_plain(base, false); !wrong.empty())
    fail("the base differs from a plain directory: " + wrong);
  if (!last_look_) return;
  const std::string wrong = difference(base, *last_look_, false);
  if (!wrong.empty()) fail_unless_hidden("the base differs from what the job last saw: " + wrong);
}

}  // namespace sea::simulation
