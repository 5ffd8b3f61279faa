// The parts of the kernel's types that the programs read. libbpf finds their real offsets when it loads them.
#pragma once

#include <linux/bpf.h>
#include <linux/fcntl.h>
#include <linux/types.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

// Constants that are neither in the kernel's BTF nor in its headers for user space.
enum {
  kFileTypeMask = 0170000,    // S_IFMT
  kRegularFile = 0100000,     // S_IFREG
  kDirectory = 0040000,       // S_IFDIR
  kPipe = 0010000,            // S_IFIFO
  kFileWasCreated = 1 << 20,  // FMODE_CREATED
  kTaskDead = 0x80,           // TASK_DEAD
  kFirstRestartError = 512,   // ERESTARTSYS
  kHighestError = 4095,       // MAX_ERRNO
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct qstr {
  const unsigned char* name;
};

struct hlist_bl_node {
  struct hlist_bl_node** pprev;
};

struct dentry {
  struct hlist_bl_node d_hash;
  struct dentry* d_parent;
  struct qstr d_name;
};

struct vfsmount {
  struct dentry* mnt_root;
};

struct mount {
  struct mount* mnt_parent;
  struct dentry* mnt_mountpoint;
  struct vfsmount mnt;
};

struct path {
  struct vfsmount* mnt;
  struct dentry* dentry;
};

struct super_block {
  __u32 s_dev;
  unsigned long s_magic;
};

struct inode {
  unsigned short i_mode;
  struct super_block* i_sb;
  unsigned long i_ino;
  unsigned int i_nlink;
  long long i_size;
  __u64 i_blocks;
};

struct address_space {
  struct inode* host;
};

// The page cache has held folios since Linux 5.17. Both have these two fields in the same places.
struct folio {
  struct address_space* mapping;
  unsigned long index;
};

struct page {
  struct address_space* mapping;
  unsigned long index;
};

struct file {
  unsigned int f_mode;
  unsigned int f_flags;
  struct inode* f_inode;
  struct path f_path;
  long long f_pos;
};

struct fdtable {
  unsigned int max_fds;
  struct file** fd;
};

struct files_struct {
  struct fdtable* fdt;
};

struct fs_struct {
  struct path root;
  struct path pwd;
};

struct percpu_counter {
  __s64 count;
};

struct mm_struct {
  unsigned long hiwater_rss;
  unsigned long arg_start;
  unsigned long arg_end;
  struct percpu_counter rss_stat[4];
  unsigned long flags;
};

// Before Linux 6.2.
struct mm_struct___with_atomics {
  struct {
    struct {
      __s64 counter;
    } count[4];
  } rss_stat;
};

// Later kernels keep the same flags in a bitmap.
struct mm_struct___with_bitmap {
  struct {
    unsigned long __mm_flags[1];
  } flags;
};

// NOLINTNEXTLINE(readability-identifier-naming): the name must be the kernel's
enum task_dumpable { TASK_DUMPABLE_OWNER = 1 };

struct task_exec_state {
  enum task_dumpable dumpable;
};

struct upid {
  int nr;
};

struct pid {
  unsigned int level;
  struct upid numbers[1];
};

struct signal_struct {
  int group_exit_code;
  unsigned long maxrss;
};

struct cred {
  struct {
    __u32 val;
  } uid, gid, suid, sgid, euid, egid;
  struct {
    __u64 val;
  } cap_permitted;
};

struct sched_entity {
  __u64 sum_exec_runtime;
};

struct sched_info {
  unsigned long long run_delay;
};

struct thread_info {
  unsigned long flags;
  __u32 status;
};

struct task_struct {
  struct thread_info thread_info;
  unsigned int __state;
  struct sched_entity se;
  struct sched_info sched_info;
  struct mm_struct* mm;
  struct task_exec_state* exec_state;
  int exit_code;
  int tgid;
  struct pid* thread_pid;
  __u64 utime;
  __u64 stime;
  const struct cred* cred;
  struct fs_struct* fs;
  struct files_struct* files;
  struct signal_struct* signal;
};

struct linux_binprm {
  unsigned int secureexec : 1;
  char buf[256];
};

struct pt_regs {
#if defined(SEA_BPF_X86_64)
  unsigned long di, si, dx, r10, r8, r9;
#elif defined(SEA_BPF_AARCH64)
  __u64 regs[31];
#else
#error "Sea supports x86-64 and AArch64"
#endif
};

#pragma clang attribute pop

static __always_inline void read_arguments(const struct pt_regs* registers, __u64* arguments) {
#if defined(SEA_BPF_X86_64)
  arguments[0] = registers->di;
  arguments[1] = registers->si;
  arguments[2] = registers->dx;
  arguments[3] = registers->r10;
  arguments[4] = registers->r8;
  arguments[5] = registers->r9;
#else
  bpf_core_read(arguments, 6 * sizeof *arguments, &registers->regs);
#endif
}

// Such a call is numbered by another table.
static __always_inline bool is_in_32_bit_call(const struct task_struct* task) {
#if defined(SEA_BPF_X86_64)
  return (task->thread_info.status & 0x2) != 0;  // TS_COMPAT
#else
  return (task->thread_info.flags & (1 << 22)) != 0;  // TIF_32BIT
#endif
}

static __always_inline struct task_struct* current_task(void) { return bpf_get_current_task_btf(); }

// Null if the current task has no such descriptor.
static __always_inline struct file* file_at(__u32 descriptor) {
  const struct fdtable* table = current_task()->files->fdt;
  struct file* file = NULL;
  if (descriptor < table->max_fds) bpf_probe_read_kernel(&file, sizeof(void*), table->fd + descriptor);
  return file;
}

static __always_inline __u32 type_of(struct file* file) { return BPF_CORE_READ(file, f_inode, i_mode) & kFileTypeMask; }

// A network file system also drops a dentry from the cache when it merely doubts it.
static __always_inline bool is_unnamed(struct file* file) {
  return BPF_CORE_READ(file, f_path.dentry, d_hash.pprev) == NULL &&
         (BPF_CORE_READ(file, f_inode, i_nlink) == 0 || (BPF_CORE_READ(file, f_flags) & __O_TMPFILE) != 0);
}
