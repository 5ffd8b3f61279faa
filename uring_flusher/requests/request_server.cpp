#include "uring_flusher/requests/request_server.h"

#include "support/log.h"
#include "support/processes.h"
#include "table/areas.h"
#include "uring_flusher/requests/containers.h"
#include "uring_flusher/requests/unintercepted.h"
#include "view/resolve/container.h"

namespace sea::mover {
namespace {

using view::ClientSlot;
using view::RequestType;

// A system call of the job's is waiting, and would have had the base's error at once.
constexpr Nanoseconds kRetryTimeoutInACall = 10 * kSecond;

Task<Failure> done() { co_return Failure{}; }

}  // namespace

void RequestServer::take_requests() {
  auto& client_slots = context_.table.header().client_slots;
  for (size_t index = 1; index < client_slots.size(); ++index) {
    ClientSlot& slot = client_slots[index];
    if (slot.progress != ClientSlot::asked) continue;
    const Transaction lock{context_.table};
    uint32_t asked = ClientSlot::asked;
    if (!slot.progress.compare_exchange_strong(asked, ClientSlot::taken)) continue;
    ++serving_;
    Taken request{slot.request, index, slot.ticket, slot.note.data()};
    context_.loop.spawn(serve(std::move(request)));
  }
}

Task<> RequestServer::serve(Taken request) {
  const bool only_once = request.type == RequestType::make_room || request.type == RequestType::spill_open_file ||
                         request.type == RequestType::unpack || request.type == RequestType::try_link;
  const Nanoseconds retry_timeout =
      request.type == RequestType::flush ? retry_timeout_ : std::min(retry_timeout_, kRetryTimeoutInACall);
  const auto attempt = [&] { return handle(request); };
  Failure error;
  if (only_once) error = co_await handle(request);
  if (!only_once) error = co_await retrier_.retry(retry_timeout, attempt);
  log::debug("request " + std::to_string(static_cast<int>(request.type)) + (error ? ": " + error.message() : ""));

  const pid_t thread =
      request.type == RequestType::find_thread ? find_thread(request.pid_namespace, request.process) : 0;

  ClientSlot& slot = context_.table.header().client_slots[request.slot];
  {
    const Transaction lock{context_.table};
    if (slot.ticket == request.ticket) {
      slot.reply = {-error.code, error.reason == Reason::in_use, thread};
      slot.progress = ClientSlot::answered;
    }
  }
  sys::wake_all(slot.progress);
  --serving_;
  ++served_;
  alarm_.ring();
  co_return {};
}

Task<Failure> RequestServer::handle(const Taken& request) {
  Goal goal{request.subject};
  switch (request.type) {
    case RequestType::make_directory:
    case RequestType::flush_for_kernel:
      return flush_for_kernel(request.subject);
    case RequestType::flush_libraries:
      return flush_libraries();
    case RequestType::flush_directory:
      return flush_directory(request.subject);
    case RequestType::hurry:
      scheduler_.hurry();
      return done();
    case RequestType::end_writing:
      return barrier_.end_writing(request.subject);
    case RequestType::try_link:
      return barrier_.try_link(request.source, request.subject);
    case RequestType::flush_earlier:
      return barrier_.flush_earlier();
    case RequestType::flush_additions:
    case RequestType::flush_replacements:
      return barrier_.flush_for_peer(request.type == RequestType::flush_replacements);
    case RequestType::flush_in_order:
      return flush_in_order();
    case RequestType::fetch:
    case RequestType::fetch_library:
      return prefetcher_.fetch_for_job(request.subject, request.type == RequestType::fetch_library);
    case RequestType::drop_cache_file:
      return evictor_.drop_cache_file(request.subject);
    case RequestType::drop_for_metadata:
      return evictor_.drop_cache_file(request.subject, view::Change::metadata);
    case RequestType::drop_for_lock:
      return prefetcher_.drop_for_lock(request.subject);
    case RequestType::settle_updates:
      return settle_updates();
    case RequestType::review_holders:
      return barrier_.review_holders(request.subject);
    case RequestType::report_local_lock:
      context_.report_wrong_result(
          printable(path_of(context_.table, request.subject)) + " could not leave its tier (" +
          migrator_.last_obstacle() +
          "), so the job's lock on it excludes no other node. Run again with a `direct` rule for this file.");
      return done();
    case RequestType::find_software:
      return survey ? survey(request.process, request.note) : done();
    case RequestType::enter_container:
      admit_container(request);
      [[fallthrough]];
    case RequestType::find_thread:  // which serve() answers
      return done();
    case RequestType::watch:
      return watches_.begin(request.subject);
    case RequestType::show_archives:
      return unpacker_.show(request.subject);
    case RequestType::unpack:
      return unpacker_.unpack(request.subject);
    case RequestType::make_room:
      return space_.make_room(request.bytes);
    case RequestType::spill_open_file:
      return space_.spill_open_file(request.note, request);
    case RequestType::review_moves:
      return migrator_.moved_files().review();
    case RequestType::report_stranded:
      migrator_.moved_files().report_stranded(request.note);
      return done();
    case RequestType::stop_caching:
    case RequestType::give_up_table:
      return stop_caching(request.type);
    case RequestType::review_unintercepted:
      review_unintercepted(context_.table);
      return done();
    case RequestType::clear:
      goal.flush = false;
      break;
    case RequestType::flush:
      goal.durable = true;
      if (context_.table.settings().spans_nodes) return flush_among_nodes(goal);
      break;
    case RequestType::name_unintercepted:
      // A launcher's tasks are each started in a run of their own, and it has been named already.
      if (request.note != "sea run") name_unintercepted(request.note);
      return done();
    case RequestType::begin_pass_through:
      name_unintercepted(request.note);
      goal.keeps_copies = true;
      expect_unintercepted_changes(context_.table);
      [[fallthrough]];
    case RequestType::flush_and_evict:
      goal.scratch_too = goal.evict = true;
      break;
  }
  return barrier_.reach(goal);
}

void RequestServer::name_unintercepted(const std::string& program) {
  if (program.empty()) return;  // a launcher whose tasks have runs of their own
  const view::Table& table = context_.table;
  const bool is_new = unintercepted_.insert(program).second;
  // An engine is passed through for only until its container is entered, and Sea says why if that fails.
  if (view::is_container_engine(program)) ++engines_outside_;
  if (!is_new || view::is_container_engine(program)) return;
  const std::string named = "/" + std::string{table[table.settings().named_unintercepted]} + "/";
  log::warn("stepping aside for " + printable(program) + ": the whole run works at the base's speed until it ends. " +
            (named.find("/" + program + "/") != std::string::npos
                 ? "If it has no need of that, take it out of SEA_STEP_ASIDE."
                 : "If that matters, run it outside `sea run`, or while the job does little else."));
  if (table.settings().has_pack_rule && engines_outside_ == 0)
    log::info(printable(program) +
              " is a program that Sea cannot see into, so it finds a packed directory only if the job has looked "
              "inside that first, as `ls` does");
}

void RequestServer::admit_container(const view::Request& request) {
  const std::string objection = enter_container(context_.table, request);
  if (!objection.empty()) return log::warn("a container works straight on the base, since " + objection);
  if (--engines_outside_ <= 0) std::erase_if(unintercepted_, view::is_container_engine);
}

// Another node may open what it finds there, so the base's file must from now on be the only one.
Task<Failure> RequestServer::flush_among_nodes(Goal goal) {
  Failure error = co_await barrier_.reach(goal);
  std::vector<Handle<Local>> open = scheduler_.files_being_written();
  std::erase_if(open, [&](Handle<Local> local) {
    return !read_local(context_.table, local).value_or(Local{}).flushes.ever_flushed();
  });
  if (!error && !open.empty()) error = co_await evictor_.evict_or_migrate(std::move(open));
  co_return error.reason == Reason::in_use ? Failure{} : error;
}

// A closed one can wait, since the job settles it on opening it again.
Task<Failure> RequestServer::settle_updates() {
  view::Table& table = context_.table;
  std::vector<Handle<Local>> open = scheduler_.files_being_written();
  std::erase_if(open, [&](Handle<Local> local) {
    const Transaction lock{table};
    return !table.alive(local) || !lock[local.ref].update || view::is_stable(table, lock[lock[local.ref].first_name]);
  });
  Failure error;
  if (!open.empty()) error = co_await evictor_.evict_or_migrate(std::move(open));
  if (error.reason != Reason::in_use) co_return error;
  log::warn(printable(error.path) + " could not leave its tier (" + migrator_.last_obstacle() +
            "), so changes to it can reach the base after the job has released its lock. If that lock guards this "
            "file, run again with a `direct` rule for it.");
  co_return Failure{};
}

Task<Failure> RequestServer::flush_for_kernel(Handle<Entry> entry) {
  view::Table& table = context_.table;
  const bool is_directory = table.read([&] { return view::is_live_directory(table, entry); });
  if (is_directory) {
    const OpenDirectory made = co_await directories_.open(entry, Directories::Purpose::itself);
    co_return made.error;
  }
  const Goal goal{.top = entry, .scratch_too = true};
  const Failure error = co_await barrier_.reach(goal);
  co_return error;
}

// If this fails, the job's own write finds the base full, and says so.
Task<Failure> RequestServer::flush_in_order() {
  co_await barrier_.flush_in_order(sys::now());
  co_return Failure{};
}

Task<Failure> RequestServer::flush_directory(Handle<Entry> directory) {
  Failure error = co_await flush_for_kernel(directory);
  Batch batch =
      scheduler_.select(true, true, [&](Ref<Entry> name) { return context_.table[name].parent == directory.ref; });
  if (!error) error = co_await barrier_.run_part(std::move(batch), true);
  co_return error;
}

Task<Failure> RequestServer::flush_libraries() {
  view::Table& table = context_.table;
  const uint32_t changes = table.read([&] { return table.state().library_changes; });
  const uint32_t link_changes = table.read([&] { return table.state().old_link_changes; });
  // The loader may reach a new library through any link.
  const auto matters = [&](Ref<Entry> name) {
    const Entry& entry = table[name];
    return view::changes_old_link(table, entry) ||
           (changes != 0 && (view::is_library_name(table[entry.name]) || table[entry.local].kind == Kind::symlink));
  };
  Batch batch = scheduler_.select(true, true, matters);
  const Failure error = co_await barrier_.run_part(std::move(batch), false);
  if (error || !scheduler_.select(true, true, matters).empty()) co_return error;
  Transaction tx{table};
  tx.edit_state().library_changes_flushed = changes;
  tx.edit_state().old_link_changes_flushed = link_changes;
  co_return error;
}

Task<Failure> RequestServer::stop_caching(RequestType why) {
  Transaction{context_.table}.edit_state().advance_to(view::Phase::ending);
  const Goal goal{.scratch_too = true, .evict = true, .durable = true};
  const Failure error = co_await barrier_.reach(goal);
  const std::string cause =
      why == RequestType::stop_caching
          ? "the job is moving or removing the directory that Sea manages, or one that a container has bound"
          : "the first tier has no room for the names of more files (give Sea a larger --tier)";
  if (error && why == RequestType::give_up_table && !context_.integrity().is_suspect())
    context_.report_wrong_result(cause + ", and the job's calls may be refused, since Sea cannot stop caching: " +
                                 (error.reason == Reason::in_use
                                      ? printable(error.path) + " cannot move (" + migrator_.last_obstacle() + ")"
                                      : error.message()));
  if (error || context_.table.state().phase == view::Phase::over) co_return error;
  log::warn(cause + ", so Sea has stopped caching" +
            (context_.table.settings().rules.size != 0 ? "; any scratch files will stay on the base" : ""));
  Transaction tx{context_.table};
  tx.edit_state().pass_through_unsynced = true;  // the whole job is unintercepted from now on
  tx.edit_state().advance_to(view::Phase::over);
  co_return error;
}

}  // namespace sea::mover
