// The mover's answers to what the job asks of it.
#include "support/log.h"
#include "uring_flusher/mover.h"
#include "uring_flusher/requests/containers.h"
#include "uring_flusher/requests/unintercepted.h"
#include "view/resolve/container.h"

namespace sea::mover {
namespace {

using view::Actor;
using view::Request;

// A system call of the job's is waiting, and would have had the base's error at once.
constexpr Nanoseconds kPatienceInACall = 10 * kSecond;

}  // namespace

void Mover::take_pleas() {
  auto& actors = context_.table.header().actors;
  for (size_t index = 1; index < actors.size(); ++index) {
    Actor& actor = actors[index];
    if (actor.progress != Actor::asked) continue;
    const Transaction lock{context_.table};
    uint32_t asked = Actor::asked;
    if (!actor.progress.compare_exchange_strong(asked, Actor::taken)) continue;
    ++serving_;
    Plea plea{index, actor.ticket, actor.request, actor.subject, actor.amount, actor.note.data()};
    loop_.spawn(serve(std::move(plea)));
  }
}

Task<> Mover::serve(Plea plea) {
  const bool only_once =
      plea.request == Request::make_room || plea.request == Request::outgrow || plea.request == Request::unpack;
  const Nanoseconds patience = plea.request == Request::flush ? patience_ : std::min(patience_, kPatienceInACall);
  const auto attempt = [&] { return grant(plea); };
  IoError error;
  if (only_once) error = co_await grant(plea);
  if (!only_once) error = co_await persist(patience, attempt);
  log::debug("request " + std::to_string(static_cast<int>(plea.request)) + (error ? ": " + error.message() : ""));

  Actor& actor = context_.table.header().actors[plea.actor];
  {
    const Transaction lock{context_.table};
    if (actor.ticket == plea.ticket) {
      actor.result = -error.code;
      actor.progress = Actor::answered;
    }
  }
  sys::wake_all(actor.progress);
  --serving_;
  ++served_;
  alarm_.ring();
  co_return {};
}

Task<IoError> Mover::grant(const Plea& plea) {
  Goal goal{plea.subject};
  switch (plea.request) {
    case Request::make_directory:
    case Request::expose:
      return expose(plea.subject);
    case Request::expose_libraries:
      return expose_libraries();
    case Request::save_earlier:
      return barrier_.save_earlier();
    case Request::await_copy:
      return fetcher_.await(plea.subject);
    case Request::drop_copy:
      return barrier_.drop_copy(plea.subject);
    case Request::enter_container:
      admit_container(static_cast<pid_t>(plea.amount >> 32), static_cast<pid_t>(plea.amount & INT32_MAX));
      return []() -> Task<IoError> { co_return IoError{}; }();
    case Request::show_archives:
      return unpacker_.show(plea.subject);
    case Request::unpack:
      return unpacker_.unpack(plea.subject);
    case Request::make_room:
      return room_.make_room(plea.amount);
    case Request::outgrow:
      return room_.outgrow(plea.note, plea.amount < 0 ? -(plea.amount + 1) : plea.amount, plea.amount < 0);
    case Request::review_moves:
      return crew_.relocator.review_moves();
    case Request::retire:
    case Request::give_up_table:
      return retire(plea.request);
    case Request::review_visitors:
      review_visitors(context_.table);
      return []() -> Task<IoError> { co_return IoError{}; }();
    case Request::clear:
      goal.save = false;
      break;
    case Request::flush:
      goal.durable = true;
      if (context_.table.settings().spans_nodes != 0) return flush_among_nodes(goal);
      break;
    case Request::step_aside:
      if (view::is_container_engine(plea.note)) ++engines_outside_;
      if (visitors_.insert(plea.note).second && context_.table.settings().has_pack_rule != 0 && engines_outside_ == 0)
        log::info(printable(plea.note) +
                  " is a program that Sea cannot see into, so it finds a packed directory only if the job has looked "
                  "inside that first, as `ls` does");
      expect_changes_by_visitor(context_.table);
      [[fallthrough]];
    case Request::hand_over:
      goal.scratch_too = goal.hand_over = true;
      break;
  }
  return barrier_.reach(goal);
}

void Mover::admit_container(pid_t engine, pid_t process) {
  const std::string objection = enter_container(context_.table, engine, process);
  if (!objection.empty()) return log::warn("a container works straight on the base, since " + objection);
  if (--engines_outside_ <= 0) std::erase_if(visitors_, view::is_container_engine);
}

// Another node may open what it finds there, so the base's file must from now on be the only one.
Task<IoError> Mover::flush_among_nodes(Goal goal) {
  IoError error = co_await barrier_.reach(goal);
  std::vector<Handle<Local>> open = crew_.backlog.files_being_written();
  std::erase_if(open,
                [&](Handle<Local> local) { return !read_local(context_.table, local).value_or(Local{}).travelled; });
  if (!error && !open.empty()) error = co_await barrier_.hand_over_files(std::move(open));
  co_return error.code == EBUSY ? IoError{} : error;
}

Task<IoError> Mover::expose(Handle<Entry> entry) {
  view::Table& table = context_.table;
  const bool is_directory = table.read([&] { return view::is_live_directory(table, entry); });
  if (is_directory) {
    const OpenDirectory made = co_await crew_.directories.open(entry, Directories::Purpose::itself);
    co_return made.error;
  }
  const Goal goal{.top = entry, .scratch_too = true};
  const IoError error = co_await barrier_.reach(goal);
  co_return error;
}

Task<IoError> Mover::expose_libraries() {
  view::Table& table = context_.table;
  const uint32_t changes = table.read([&] { return table.state().library_changes; });
  // The loader may reach a library through any link.
  const auto matters = [&](Ref<Entry> name) {
    return view::is_library_name(table[table[name].name]) || table[table[name].local].kind == Kind::symlink;
  };
  Batch batch = crew_.backlog.select(true, true, matters);
  const IoError error = co_await barrier_.run_part(std::move(batch), false);
  if (error || !crew_.backlog.select(true, true, matters).empty()) co_return error;
  Transaction tx{table};
  tx.edit_state().library_changes_saved = changes;
  co_return error;
}

Task<IoError> Mover::retire(Request why) {
  set_phase(view::Phase::ending);
  const Goal goal{.scratch_too = true, .hand_over = true, .durable = true};
  const IoError error = co_await barrier_.reach(goal);
  const std::string cause = why == Request::retire
                                ? "the job is moving or removing the directory that Sea manages"
                                : "the first tier has no room for the names of more files (give Sea a larger --tier)";
  if (error && why == Request::give_up_table && !std::exchange(context_.compromised, true))
    log::error(cause + ", and the job's calls may be refused, since Sea cannot stop caching: " +
               (error.code == EBUSY ? printable(error.path) + " cannot move (" + crew_.relocator.last_obstacle() + ")"
                                    : error.message()));
  if (error || context_.table.state().phase == view::Phase::over) co_return error;
  log::warn(cause + ", so Sea has stopped caching" +
            (context_.table.settings().rules.size != 0 ? "; any scratch files will stay on the base" : ""));
  Transaction{context_.table}.edit_state().visit_unsynced = true;  // the whole job is a visitor from now on
  set_phase(view::Phase::over);
  co_return error;
}

}  // namespace sea::mover
