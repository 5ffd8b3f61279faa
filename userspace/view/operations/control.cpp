#include "view/operations/control.h"

#include <linux/ioctl.h>

#include "table/inode_map.h"
#include "view/clients.h"
#include "view/migration/descriptor_swap.h"
#include "view/migration/descriptors.h"
#include "view/operations/create.h"
#include "view/read_cache.h"
#include "view/resolve/base_path.h"

namespace sea::view {
namespace {

// A request that takes anything from its caller may be about a name in the directory, and may make one.
long control_directory(Table& table, Handle<Entry> directory, bool only_asks, FunctionRef<long(int)> call) {
  if (const int error =
          only_asks ? require_on_base(table, directory) : ask(table, RequestType::flush_directory, directory))
    return error;
  const BasePath path{table, directory};
  if (path.error() != 0) return path.error();
  const Fd real{sys::open(path.at().dir, path.at().path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  const long result = real ? call(real.get()) : real.get();
  Transaction tx{table};
  if (result >= 0 && !only_asks) tx.edit_state().distrust_before = tx.now();
  return result;
}

}  // namespace

bool is_generic_request(unsigned long request) {
  constexpr unsigned kGetFlags = 1;  // FS_IOC_GETFLAGS and FS_IOC_FIEMAP, which archivers try on every file
  constexpr unsigned kMapExtents = 11;
  switch (_IOC_TYPE(request)) {
    case 0:     // block maps
    case 'T':   // terminals, and the flags of any descriptor
    case 'm':   // tapes
    case 0x12:  // block devices
    case 0x89:  // sockets
    case 0x94:  // sharing blocks between files
      return true;
    case 'f':
      return _IOC_NR(request) == kMapExtents || (_IOC_NR(request) == kGetFlags && _IOC_SIZE(request) == sizeof(long));
    default:
      return false;
  }
}

std::optional<long> control_on_base(Table& table, int fd, unsigned long request, FunctionRef<long(int)> call) {
  Identity real;
  if (table.state().phase == Phase::over || !quick_identity(fd, real) || !may_have_mapping(table, real.device))
    return {};
  if (find_local(table, real)) leave_to_base(table, real, Change::data);
  bool is_directory = false;
  bool is_local = false;
  const Handle<Entry> entry = table.read([&] {
    const Ref<Local> local = local_at(table, real);
    const Handle<Entry> name = local ? table.handle(table[local].first_name) : table[find_mapping(table, real)].entry;
    is_directory = name && is_live_directory(table, name);
    is_local = local && !table[local].source.is_cache();
    return name;
  });
  if (is_directory) return control_directory(table, entry, _IOC_DIR(request) == _IOC_READ, call);
  if (!is_local) return {};
  // A file that cannot leave its tier is left with the tier's answer.
  const Reply reply = flush_and_evict(table, entry);
  catch_up(table);
  return reply.error != 0 && !reply.stays_local ? reply.error : call(fd);
}

}  // namespace sea::view
