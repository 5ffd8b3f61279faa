#include "view/clients.h"

#include <sched.h>
#include <sys/wait.h>

#include <algorithm>

#include "view/operations/rename.h"
#include "view/resolve/base_path.h"

namespace sea::view {
namespace {

constexpr Nanoseconds kLivenessPoll = 100 * kMillisecond;

bool try_hold(Actor& actor) {
  const SignalsHeld signals;
  const int result = pthread_mutex_trylock(&actor.alive);
  if (result == EOWNERDEAD) pthread_mutex_consistent(&actor.alive);
  return result == 0 || result == EOWNERDEAD;
}

void let_go(Actor& actor) {
  const SignalsHeld signals;
  pthread_mutex_unlock(&actor.alive);
}

void release_claims(Transaction& tx, Actor& actor) {
  for (const Handle<Entry> claimed : actor.claims) {
    if (tx.table().alive(claimed)) tx.edit(claimed.ref).claim = 0;
  }
  tx.edit_field(actor.claims) = {};
  tx.edit_field(actor.renaming) = 0;
}

// Finishes what the actor's last holder was doing when it died.
void clean_up_after(Table& table, Actor& actor) {
  if (!actor.claims[0]) return;
  const auto [source, target] = actor.claims;
  bool renamed = false;
  if (actor.renaming != 0) {
    const BasePath path{table, source};
    struct stat status {};
    renamed = path.error() == 0 && sys::stat(path.at().dir, path.at().path, status) == -ENOENT;
  }
  Transaction tx{table};
  if (renamed && table.alive(source) && table.alive(target) && tx.reserve()) record_rename(tx, source.ref, target.ref);
  for (const Handle<Entry> claimed : actor.claims) {
    if (table.alive(claimed)) tx.edit(claimed.ref).checked_at = 0;
  }
  tx.edit_state().distrust_before = tx.now();
  release_claims(tx, actor);
}

// Forks twice, with no exit signal, so that the host never learns of a child.
void start_mover(const Table& table) {
  const SignalsHeld signals;
  const long child = sys::call(SYS_clone, 0, 0, 0, 0, 0);
  if (child == 0) {
    if (sys::call(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0) {
      const char* program = table[table.settings().program].data();
      const std::array<const char*, 4> arguments{program, "assist", table.directory().data(), nullptr};
      const std::array<const char*, 1> environment{nullptr};
      sys::call(SYS_execve, program, arguments.data(), environment.data());
    }
    sys::call(SYS_exit_group, 0);
  }
  if (child > 0) sys::call(SYS_wait4, child, nullptr, __WALL, nullptr);
}

bool is_over(Table& table) {
  return table.read([&] { return table.state().phase == Phase::over; });
}

}  // namespace

Acting::Acting(Table& table) : table_{table} {
  auto& actors = table.header().actors;
  while (!try_hold(actors[index_])) {
    if (++index_ < actors.size()) continue;
    index_ = 1;
    sys::sleep(kMillisecond);
  }
  clean_up_after(table, actor());
}

Acting::~Acting() { let_go(actor()); }

Claims::~Claims() {
  if (!actor().claims[0]) return;
  Transaction tx{table_};
  release(tx);
}

void Claims::add(Transaction& tx, Ref<Entry> entry) {
  tx.edit(entry).claim = static_cast<uint8_t>(index_ + 1);
  auto& claims = tx.edit_field(actor().claims);
  claims[claims[0] ? 1 : 0] = table_.handle(entry);
}

void Claims::intend_rename(Transaction& tx) { tx.edit_field(actor().renaming) = 1; }

void Claims::release(Transaction& tx) { release_claims(tx, actor()); }

void release_if_abandoned(Table& table, Handle<Entry> entry) {
  const uint8_t claim = table.read([&] { return table.alive(entry) ? table[entry.ref].claim : uint8_t{0}; });
  if (claim == 0) return;
  Actor& holder = table.header().actors[(claim - 1) % table.header().actors.size()];
  if (!try_hold(holder)) return;
  clean_up_after(table, holder);
  {
    Transaction tx{table};
    if (table.alive(entry) && table[entry.ref].claim == claim) tx.edit(entry.ref).claim = 0;
  }
  let_go(holder);
}

void wait_until_unclaimed(Table& table, Handle<Entry> entry) {
  for (Nanoseconds pause = kMillisecond / 20;; pause = std::min(pause * 3 / 2, 5 * kMillisecond)) {
    if (table.read([&] { return !table.alive(entry) || table[entry.ref].claim == 0; })) return;
    sys::sleep(pause);
    release_if_abandoned(table, entry);
  }
}

bool become_mover(Table& table) {
  auto& actors = table.header().actors;
  // Others hold the lock for an instant, to see whether anyone does.
  for (int attempt = 0; !try_hold(actors[0]); ++attempt) {
    if (attempt == 50) return false;
    sys::sleep(kMillisecond);
  }
  for (size_t index = 1; index < actors.size(); ++index) {
    uint32_t taken = Actor::taken;
    actors[index].progress.compare_exchange_strong(taken, Actor::asked);  // by a mover that died
    if (!try_hold(actors[index])) continue;
    clean_up_after(table, actors[index]);
    actors[index].progress = Actor::idle;
    let_go(actors[index]);
  }
  return true;
}

void resign_as_mover(Table& table) { let_go(table.header().actors[0]); }

bool mover_is_alive(Table& table) {
  Actor& mover = table.header().actors[0];
  if (!try_hold(mover)) return true;
  let_go(mover);
  return false;
}

bool ensure_mover(Table& table) {
  constexpr int kPolls = 4000;
  for (int poll = 0; poll < kPolls; ++poll) {
    if (mover_is_alive(table)) return true;
    struct stat status {};
    if (is_over(table) || sys::stat(AT_FDCWD, table.directory().data(), status) != 0) return false;
    if (poll % (kPolls / 4) == 0) start_mover(table);
    sys::sleep(5 * kMillisecond);
  }
  return false;
}

int ask(Table& table, Request request, Handle<Entry> subject, int64_t amount, std::string_view note) {
  const Acting acting{table};
  Actor& actor = acting.actor();
  {
    // The mover answers under the lock too, so an answer meant for this actor's last holder cannot land here.
    Transaction tx{table};
    actor.ticket = table.new_serial();
    actor.request = request;
    actor.subject = subject;
    actor.amount = amount;
    note = after(note, note.size() - std::min(note.size(), actor.note.size() - 1));
    *std::copy(note.begin(), note.end(), actor.note.data()) = '\0';
    actor.progress = Actor::asked;
    tx.ring_later();
  }
  for (uint32_t progress = actor.progress; progress != Actor::answered; progress = actor.progress) {
    if (!ensure_mover(table)) {
      actor.result = is_over(table) ? 0 : -EIO;
      break;
    }
    sys::wait_while(actor.progress, progress, kLivenessPoll);
  }
  actor.progress = Actor::idle;
  return actor.result;
}

}  // namespace sea::view
