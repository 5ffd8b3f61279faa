// `sea run` as the trap's client: a trapped call goes to the same code as libc's wrappers.
#include "intercept/libc/raw_calls.h"
#include "intercept/programs/program.h"
#include "intercept/trap/client.h"
#include "view/pass_through.h"

namespace sea::trap {

preload::Handled client::serve(long number, const preload::Words& word) {
  return preload::route_call(number, word, nullptr);
}

bool client::show_path(PathText& path) {
  view::Table* run = preload::current_run();
  if (run == nullptr) return true;
  const bool has_path = view::show_in_view(*run, path);
  if (preload::has_mount()) view::show_in_mount(*run, path);
  return has_path;
}

void client::before_giving_up(bool is_for_filter) {
  view::Table* run = preload::current_run();
  if (run == nullptr) return;
  if (is_for_filter) view::note_hindering_filter(run->header().hindering_filters);
  view::begin_pass_through(*run, program_invocation_short_name);
}

void client::before_clone(long) {}

}  // namespace sea::trap
