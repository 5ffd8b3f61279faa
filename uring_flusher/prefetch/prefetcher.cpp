#include "uring_flusher/prefetch/prefetcher.h"

#include "table/areas.h"

namespace sea::mover {

Prefetcher::Prefetcher(Context& context, EventReader& events, Evictor& evictor, Copier& flushes, NodeCache* cache,
                       bool guesses)
    : context_{context}, evictor_{evictor}, guesses_{guesses}, fetcher_{context, evictor, flushes, cache} {
  events.add(*this);
  fetcher_.on_prefetched = [this](Handle<Entry> entry) { rechecker_.note_ahead(entry); };
}

void Prefetcher::keep_up() {
  using view::Event;
  for (const Event& event : std::exchange(events_, {})) {
    if (event.about == Event::read) {
      const bool was_fetched = read_local(context_.table, event.local).value_or(Local{}).source.is_prefetched();
      if (event.local) keeper_.note_used(event.local);
      note_first_read(event.entry, event.local && was_fetched);
    }
    if (event.local) rechecker_.note_opened(event.local);
    if (event.about == Event::input) note_input(event);
    if (event.about == Event::recheck && guesses_) rechecker_.note_recheck(event.entry);
    if (event.about == Event::listing && guesses_) trees_.note(TreeFollower::Step::list, event.entry);
    if (event.about == Event::look && guesses_) trees_.note(TreeFollower::Step::look, event.entry);
    if (event.about == Event::page_miss && guesses_) mappings_.note_miss(event.entry, event.size);
  }
}

void Prefetcher::note_first_read(Handle<Entry> entry, bool was_fetched) {
  view::Table& table = context_.table;
  const std::optional<Placed> placed = read_entry(table, entry);
  if (!placed || !guesses_ ||
      !table.read([&] { return table.settings().bases[view::base_of(table, entry.ref)].is_slow; }))
    return;
  if (startup_.is_software(path_of(table, entry))) startup_.note_read(entry);
  // Software is known by its imports, whatever the policy says of data.
  if (table.settings().keeps_reads && imports_.note_read(*placed)) return;
  // What a learned rule foresaw gives no reason to guess.
  if (fetcher_.was_foreseen(entry)) return;
  if (!table.settings().reads_ahead || view::is_library_name(placed->name)) return;
  read_ahead_.note_read(*placed, was_fetched);
  trees_.note(TreeFollower::Step::read, entry);
}

// A file that is evicted and fetched again is still one input.
void Prefetcher::note_input(const view::Event& event) {
  constexpr size_t kMostCounted = 1 << 20;
  view::Table& table = context_.table;
  const bool is_known = read_entry(table, event.entry).has_value();
  if (counted_.contains(event.entry.serial) ||
      (is_known && table.read([&] { return view::is_in_software_tree(table, event.entry.ref); })))
    return;
  if (counted_.size() < kMostCounted) counted_.insert(event.entry.serial);
  ++inputs_.files;
  inputs_.bytes += event.size;
  if (is_known && inputs_.first.size() < Inputs::kMostNamed && !startup_.is_software(path_of(table, event.entry)))
    inputs_.first.emplace_back(table.read([&] { return relative_path(table, event.entry.ref); }), event.size);
}

Task<Failure> Prefetcher::fetch_for_job(Handle<Entry> entry, bool is_library) {
  co_await keeper_.fetch_for_job(entry, is_library);
  co_return Failure{};
}

Task<Failure> Prefetcher::drop_for_lock(Handle<Entry> entry) {
  keeper_.note_locked(entry);
  return evictor_.drop_cache_file(entry);
}

}  // namespace sea::mover
