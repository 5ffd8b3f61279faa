#include "uring_flusher/flush/creation.h"

#include <sched.h>
#include <unistd.h>

#include "support/log.h"
#include "uring_flusher/common/lookups.h"
#include "view/base_attributes.h"

namespace sea::mover {
namespace {

constexpr int kNewFile = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;

bool has_nfs4_acls(view::Table& table, Handle<Entry> directory) {
  return table.read([&] { return view::is_known_to_support(table, directory.ref, view::kNfs4Acl); });
}

}  // namespace

Chmod chmod_for(view::Table& table, view::ModeOrigin origin, Handle<Entry> directory) {
  if (origin.is_from_creation()) return Chmod::for_special_bits;
  return origin.is_from_chmod() && has_nfs4_acls(table, directory) ? Chmod::always : Chmod::if_different;
}

Creation::Creation(Context& context, const Local& local, const Metadata& wanted, Handle<Entry> directory)
    : context_{context},
      directory_{directory},
      base_attributes_{local.base_attributes},
      mode_{wanted.status.st_mode & (local.kind == Kind::file ? 0777 : 01777)} {
  view::Table& table = context.table;
  const view::Directory parent = table.read([&] { return view::directory_of(table, directory.ref); });
  const bool has_posix_acl = parent.has_default_acl() || std::ranges::any_of(wanted.attributes, [](const auto& each) {
                               return view::is_posix_acl(each.first);
                             });
  const bool gets_its_group = wanted.status.st_gid == ((parent.mode & S_ISGID) != 0 ? parent.group : getegid());
  options_ = {.may_have_acl = parent.has_default_acl(),
              .times = local.kind == Kind::file,
              .chmod = has_posix_acl ? Chmod::if_different : chmod_for(table, local.mode_origin, directory)};
  const mode_t asked = local.mode_origin.asked();
  if (options_.chmod != Chmod::for_special_bits) {
    // Nobody may read it who could not read the finished file.
    if (local.kind == Kind::file && (has_posix_acl || !gets_its_group)) mode_ = 0600;
    return;
  }
  if (!gets_its_group) group_ = wanted.status.st_gid;
  // The server is told the two apart, and ignores the umask where an ACL is inherited (RFC 8275).
  if ((mode_ & 0777 & ~asked) == 0 && has_nfs4_acls(table, directory)) umask_ = asked & ~mode_;
}

// Blocks. A umask is the whole process's until a thread takes a copy of its own.
long Creation::create_masked(FunctionRef<long(mode_t)> create) const {
  if (umask_ == 0 || sys::call(SYS_unshare, CLONE_FS) != 0) return create(mode_);
  const mode_t usual = umask(umask_);
  const long result = create(mode_ | umask_);
  umask(usual);
  return result;
}

// Blocks. `refusal` is set if the base would not take one of the attributes.
long Creation::create_with(At at, const Attributes& attributes, int& refusal) const {
  const auto open = [&](int flags) {
    return Fd{
        static_cast<int>(create_masked([&](mode_t mode) -> long { return sys::open(at.dir, at.path, flags, mode); }))};
  };
  const auto set = [&](const Fd& file, const Attributes::value_type& each) {
    const int error =
        file ? sys::status(SYS_fsetxattr, file.get(), each.first.c_str(), each.second.data(), each.second.size(), 0)
             : 0;
    if (error != 0) refusal = -error;
    return error == 0;
  };
  const auto layout = std::ranges::find(attributes, view::kLayout, &Attributes::value_type::first);
  Fd file = open(kNewFile | (layout != attributes.end() ? view::kDelayLayout : 0));
  // A file that is left with no layout at all cannot be written.
  if (layout != attributes.end() && !set(file, *layout)) {
    file = Fd{};
    sys::unlink(at.dir, at.path);
    file = open(kNewFile);
  }
  if (file && group_) sys::call(SYS_fchownat, file.get(), "", -1, *group_, AT_EMPTY_PATH);
  for (const auto& each : attributes) {
    if (each.first != view::kLayout) set(file, each);
  }
  return file.release();
}

Task<long> Creation::make_file(At at) {
  if (umask_ == 0 && base_attributes_ == 0 && !group_) co_return co_await context_.loop.open(at, kNewFile, mode_);
  Attributes attributes;
  const auto collect = [&](const char* name, std::string_view value) { attributes.emplace_back(name, value); };
  int refusal = view::for_each_base_attribute(context_.table, base_attributes_, collect) ? 0 : EIO;
  const long opened = co_await context_.loop.call("open", [&] { return create_with(at, attributes, refusal); });
  if (opened >= 0 && refusal != 0) {
    context_.warn_of_file(
        Failure{refusal, "copy the ACL or the layout of a file in", path_of(context_.table, directory_)}.message() +
        ". The file is saved with those that the directory gives a new one.");
  }
  co_return opened;
}

Task<long> Creation::make_directory(At at) {
  if (umask_ == 0) co_return co_await context_.loop.mkdir(at, mode_);
  co_return co_await context_.loop.call(
      "mkdir", [&] { return create_masked([&](mode_t mode) -> long { return sys::mkdir(at.dir, at.path, mode); }); });
}

}  // namespace sea::mover
