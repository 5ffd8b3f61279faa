// Calls glibc's composite functions (walkers, glob, realpath, temporary names) on a tree that it builds in
// ./composites, and on whatever else is in the working directory. It prints a transcript that does not depend on
// the order of readdir, inode numbers, random names or the working directory's own name, so two can be compared.
//
//   --in-order   keep the order of visits, and add the cases that depend on it
//   --deep       add a tree whose paths are longer than PATH_MAX
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <glob.h>
#include <sys/ipc.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <iostream>
#include <random>
#include <set>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

// What a program that was linked against an early glibc calls.
extern "C" int first_glob(const char*, int, int (*)(const char*, int), glob_t*);
extern "C" int first_nftw(const char*, int (*)(const char*, const struct stat*, int, FTW*), int, int);
extern "C" char* first_realpath(const char*, char*);
#if defined(__x86_64__)
#define FIRST_GLIBC "GLIBC_2.2.5"
#else
#define FIRST_GLIBC "GLIBC_2.17"
#endif
__asm__(".symver first_glob, glob@" FIRST_GLIBC);
__asm__(".symver first_nftw, nftw@" FIRST_GLIBC);
__asm__(".symver first_realpath, realpath@" FIRST_GLIBC);

namespace {

using std::string;
using Lines = std::vector<string>;

// The transcript

constexpr int kUntouched = EDOM;  // errno before each call; no call here sets it
bool in_order = false;
string start_directory;

template <class... Parts>
string words(const Parts&... parts) {
  std::ostringstream text;
  ((text << parts << ' '), ...);
  return text.str();
}

string portable(string text) {
  for (size_t at = 0; (at = text.find(start_directory, at)) != string::npos;) {
    text.replace(at++, start_directory.size(), "$START");
  }
  std::replace(text.begin(), text.end(), '\n', '?');
  constexpr size_t longest = 300;
  return text.size() <= longest ? text
                                : words(text.substr(0, longest / 6), "...", text.substr(text.size() - longest / 6),
                                        text.size(), std::hash<string>{}(text));
}

template <class... Parts>
void say(const Parts&... parts) {
  std::cout << portable(words(parts...)) << '\n';
}

void say_visits(Lines lines) {
  if (!in_order) std::sort(lines.begin(), lines.end());
  for (const string& line : lines) say(" ", line);
}

template <class Call>
auto with_errno(Call call) {
  errno = kUntouched;
  const auto result = call();
  return std::pair{result, errno};
}

string take(char* allocated) {
  string text = allocated == nullptr ? "(null)" : allocated;
  std::free(allocated);
  return text;
}

string working_directory() { return take(getcwd(nullptr, 0)); }

string describe(const struct stat& status) {
  return words(std::oct, status.st_mode, std::dec, S_ISREG(status.st_mode) ? status.st_size : 0);
}

bool leads_to(const char* path, const struct stat& expected) {
  struct stat found {};
  return fstatat(AT_FDCWD, path, &found, S_ISLNK(expected.st_mode) ? AT_SYMLINK_NOFOLLOW : 0) == 0 &&
         found.st_dev == expected.st_dev && found.st_ino == expected.st_ino;
}

int open_descriptors() {
  int count = 0;
  for (int fd = 0; fd < 64; ++fd) count += fcntl(fd, F_GETFD) >= 0 ? 1 : 0;
  return count;
}

// For functions that the linker warns about, or that only fortified headers declare.
template <class Signature>
Signature* look_up(const char* name) {
  return reinterpret_cast<Signature*>(dlsym(RTLD_DEFAULT, name));
}

// The tree

// An earlier run may have left the tree.
void must(int result, const string& what) {
  if (result >= 0 || errno == EEXIST) return;
  std::perror(what.c_str());
  std::exit(1);
}

void make_file(const string& path) {
  const int fd = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0644);
  must(fd, path);
  must(static_cast<int>(write(fd, path.data(), path.size())), path);
  must(close(fd), path);
}

void set_locked_modes(bool locked) {
  must(chmod("tree/unreadable", locked ? 0 : 0755), "unreadable");
  must(chmod("blind/unsearchable", locked ? 0444 : 0755), "unsearchable");
  must(chmod("unlisted", locked ? 0111 : 0755), "unlisted");
}

// Whatever ends a walk early has a directory to itself, and no directory has two names in one walk. Otherwise the
// order of readdir would decide what is visited.
void build_tree() {
  for (const char* path : {"tree",
                           "tree/a",
                           "tree/a/b",
                           "tree/a/b/c",
                           "tree/empty",
                           "tree/.hidden",
                           "tree/unreadable",
                           "tree/with space",
                           "outside",
                           "outside/inner",
                           "linked",
                           "looped",
                           "blind",
                           "blind/unsearchable",
                           "unlisted",
                           "unlisted/sub",
                           "mounts",
                           "hollow",
                           "chain",
                           "temp"}) {
    must(mkdir(path, 0755), path);
  }
  for (const char* path : {"tree/file.txt", "tree/file10.txt", "tree/file9.txt", "tree/a/one.nii", "tree/a/b/two.nii",
                           "tree/a/b/c/three.nii", "tree/.hidden/.dot", "tree/unreadable/secret", "tree/with space/*",
                           "tree/new\nline", "tree/[x]", "tree/back\\slash", "tree/\xc3\xa9\xff", "tree/...",
                           "outside/inner/far", "blind/unsearchable/name", "unlisted/sub/known"}) {
    make_file(path);
  }
  make_file("tree/" + string(NAME_MAX, 'n'));
  must(mkfifo("tree/fifo", 0644), "fifo");
  must(link("tree/file.txt", "tree/a/hard"), "hard");

  const auto make_link = [](const string& path, const string& to) { must(symlink(to.c_str(), path.c_str()), path); };
  make_link("tree/to_file", "file.txt");
  make_link("tree/dangling", "nowhere");
  make_link("tree/a/b/up", "..");
  make_link("tree/a/to_secret", "../unreadable/secret");
  make_link("linked/out", "../outside");
  make_link("looped/self", "self");
  make_link("hollow/to_empty", "../tree/empty");
  make_link("mounts/other", "/proc/sys/fs/inotify");
  make_link("mounts/null", "/dev/null");
  make_link("to_tree", "tree/");
  make_link("to_b", "tree/a/b");
  make_link("absolute", working_directory() + "/tree/a");
  make_link("chain/0", "../tree/file.txt");
  for (int link = 1; link <= 41; ++link) make_link("chain/" + std::to_string(link), std::to_string(link - 1));
  set_locked_modes(true);
}

const Lines unusual_roots = {
    "tree/a/",      "tree/a///",     "./tree/a/b/..",   "tree/empty", "tree/empty/", "tree/file.txt", "tree/file.txt/",
    "tree/to_file", "tree/dangling", "tree/unreadable", "to_b",       "to_tree/",    "linked",        "looped",
    "looped/self",  "blind",         "unlisted",        "mounts",     "hollow",      "missing",       ""};

// scandir

template <class Entry, class Scan>
void show_scan(const string& title, Scan scan, bool sorted = true) {
  Entry** entries = nullptr;
  const auto [count, error] = with_errno([&] { return scan(&entries); });
  say(title, "->", count, "errno", error, "list", entries != nullptr);
  Lines names;
  for (int index = 0; index < count; ++index) {
    names.emplace_back(entries[index]->d_name);
    std::free(entries[index]);
  }
  std::free(entries);
  if (!sorted) return say_visits(names);
  for (const string& name : names) say(" ", name);
}

void try_scandir() {
  const auto visible = [](const dirent* entry) {
    errno = EIO;  // must not pass for a failed read
    return entry->d_name[0] != '.' ? 1 : 0;
  };
  const auto none = [](const dirent*) { return 0; };
  const int tree = open("tree", O_RDONLY);
  const int file = open("tree/file.txt", O_RDONLY);
  for (const char* path : {"tree", "to_tree", "chain", "tree/empty", "tree/unreadable", "blind/unsearchable",
                           "tree/file.txt", "tree/fifo", "looped/self", "missing", "", ".."}) {
    show_scan<dirent>(words("scandir", path), [&](auto list) { return scandir(path, list, nullptr, alphasort); });
    show_scan<dirent>("  visible", [&](auto list) { return scandir(path, list, visible, versionsort); });
    show_scan<dirent>("  none", [&](auto list) { return scandir(path, list, none, alphasort); });
    show_scan<dirent64>(
        "  64", [&](auto list) { return scandir64(path, list, nullptr, nullptr); }, false);
  }
  for (const int at : {tree, file, AT_FDCWD, -1}) {
    for (const string& path : Lines{"a", ".", "", "fifo", "../outside", working_directory() + "/outside"}) {
      const char* const name = path.c_str();
      show_scan<dirent>("scandirat " + path, [&](auto list) { return scandirat(at, name, list, visible, alphasort); });
      show_scan<dirent64>("  64", [&](auto list) { return scandirat64(at, name, list, nullptr, alphasort64); });
    }
  }
  close(tree);
  close(file);
}

// ftw and nftw

using NftwAnswer = std::function<int(const string& name, int kind)>;
Lines visits;  // the visitors get no argument of their own
std::set<string> visited_paths;
NftwAnswer answer_visit;
int walk_flags = 0;

int record_visit(const char* path, const struct stat* status, int kind, FTW* place) {
  // Before glibc 2.30 a broken link has no status, so FTW_MOUNT keeps or drops it by chance.
  if (kind == FTW_SLN && (walk_flags & FTW_MOUNT) != 0) return 0;
  string line = words(path, "kind", kind, "name", path + place->base, "level", place->level, "in", working_directory());
  if (kind != FTW_NS && kind != FTW_SLN) {
    line += words(describe(*status), "reached",
                  leads_to(path + ((walk_flags & FTW_CHDIR) != 0 ? place->base : 0), *status));
  }
  if (place->base > 0) line += words("after parent", visited_paths.count(string(path, place->base - 1)));
  if (in_order) line += words("descriptors", open_descriptors());
  visited_paths.insert(path);
  visits.push_back(line);
  return answer_visit ? answer_visit(path + place->base, kind) : 0;
}

void show_visits(const string& title, int flags, const std::function<int()>& walk) {
  walk_flags = flags;
  visited_paths.clear();
  const auto [result, error] = with_errno(walk);
  say(title, "flags", flags, "->", result, "errno", result == -1 ? error : 0, "in", working_directory());
  say_visits(std::exchange(visits, {}));
}

void show_nftw(const string& root, int descriptors, int flags, NftwAnswer answer = {}) {
  answer_visit = std::move(answer);
  show_visits(words("nftw", root, descriptors), flags,
              [&] { return nftw(root.c_str(), record_visit, descriptors, flags); });
  answer_visit = {};
}

void try_nftw_answers(int flags) {
  // A directory with one entry, where stopping early leaves the same visits in any order.
  for (const int answer : {-1, 1, 2, 3, 7}) {
    for (const char* target : {"outside", "inner", "far"}) {
      show_nftw("outside", 4, flags, [&](const string& name, int) {
        errno = EIO;
        return name == target ? answer : 0;
      });
    }
  }
  if ((flags & FTW_ACTIONRETVAL) != 0) {
    show_nftw("tree", 8, flags, [](const string& name, int) { return name == "b" ? FTW_SKIP_SUBTREE : FTW_CONTINUE; });
  }
  for (unsigned seed = 0; in_order && seed < 12; ++seed) {
    std::mt19937 random{seed};
    show_nftw("tree", static_cast<int>(1 + seed % 4), flags,
              [&](const string&, int) { return random() % 8 == 0 ? 1 + random() % 3 : 0; });
  }
}

void try_ftw() {
  const auto record = [](const char* path, const auto* status, int kind) {
    visits.push_back(words(path, "kind", kind, "type", kind == FTW_NS ? 0 : status->st_mode & S_IFMT));
    return 0;
  };
  for (int flags = 0; flags < 2 * FTW_ACTIONRETVAL; ++flags) {
    for (const int descriptors : {-1, 2, 3, 20}) show_nftw("tree", descriptors, flags);
    try_nftw_answers(flags);
    if ((flags & FTW_ACTIONRETVAL) != 0) continue;
    for (const string& root : unusual_roots) show_nftw(root, 20, flags);
    show_nftw("linked", 1, flags);
    show_nftw(working_directory() + "/outside", 20, flags & ~FTW_CHDIR);
    if (in_order) show_nftw(".", 3, flags);
  }
  show_nftw("..", 20, FTW_PHYS);
  show_nftw("/", 20, FTW_CHDIR, [](const string&, int) { return 1; });
  show_nftw("/dev", 20, FTW_CHDIR, [](const string&, int) { return 1; });
  show_nftw("tree", 20, 0x100);
  show_visits("first nftw", 0, [] { return first_nftw("outside", record_visit, 4, 0x100); });
  show_visits("nftw64", 0, [] {
    const auto visit = [](const char* path, const struct stat64* status, int kind, FTW* place) {
      return record_visit(path, reinterpret_cast<const struct stat*>(status), kind, place);
    };
    return nftw64("tree", visit, 4, 0);
  });
  for (const string& root : unusual_roots) {
    show_visits("ftw " + root, 0, [&] { return ftw(root.c_str(), record, 1); });
    show_visits("ftw64 " + root, 0, [&] { return ftw64(root.c_str(), record, 20); });
  }
}

// fts

using FtsOrder = int(const FTSENT**, const FTSENT**);
using FtsScript = std::function<void(FTS*, FTSENT*)>;

int by_name(const FTSENT** left, const FTSENT** right) { return std::strcmp((*left)->fts_name, (*right)->fts_name); }
int all_equal(const FTSENT**, const FTSENT**) { return 0; }

string describe(const FTSENT& entry, int options) {
  int info = entry.fts_info;
  // Which files FTS_NOSTAT still examines depends on the file system.
  const bool is_leaf = info == FTS_F || info == FTS_SL || info == FTS_DEFAULT;
  if ((options & FTS_NOSTAT) != 0 && is_leaf && !in_order) info = FTS_NSOK;
  string line = words(entry.fts_path, "via", entry.fts_accpath, "name", entry.fts_name, "lengths", entry.fts_pathlen,
                      entry.fts_namelen, "level", entry.fts_level, entry.fts_parent->fts_level, "info", info, "errno",
                      entry.fts_errno, "number", entry.fts_number, "in", working_directory());
  if (info == FTS_DC) line += words("cycle", entry.fts_cycle->fts_level);
  if ((options & FTS_NOSTAT) == 0 && info != FTS_NSOK && info != FTS_DOT) {
    line += words(describe(*entry.fts_statp), "reached", leads_to(entry.fts_accpath, *entry.fts_statp));
  }
  return line;
}

void show_fts(Lines roots, int options, FtsOrder* order = by_name, const FtsScript& script = {}, int most = 1000) {
  std::vector<char*> arguments;
  string title = "fts";
  for (string& root : roots) {
    arguments.push_back(root.data());
    title += " " + root;
  }
  arguments.push_back(nullptr);
  const auto [walk, error] = with_errno([&] { return fts_open(arguments.data(), options, order); });
  say(title, "options", options, "errno", walk == nullptr ? error : 0);
  if (walk == nullptr) return;
  for (const FTSENT* root = fts_children(walk, 0); root != nullptr; root = root->fts_link)
    say("  root", root->fts_name);

  Lines lines;
  for (int count = 0; count < most; ++count) {
    errno = kUntouched;
    FTSENT* const entry = fts_read(walk);
    if (entry == nullptr) {
      const int end_error = errno;
      say("  end, errno", end_error, "and stays so", fts_read(walk) == nullptr);
      break;
    }
    lines.push_back(describe(*entry, options));
    if (order != nullptr) say(" ", lines.back());
    if (script) script(walk, entry);
    ++entry->fts_number;
  }
  if (order == nullptr) say_visits(lines);
  const int closed = fts_close(walk);
  say("  close", closed, "in", working_directory());
}

FTSENT* show_children(FTS* walk, const FTSENT& parent, int how) {
  const auto [first, error] = with_errno([&] { return fts_children(walk, how); });
  string line = words("    children", how, "of", parent.fts_path, "errno", first == nullptr ? error : 0);
  for (const FTSENT* child = first; child != nullptr; child = child->fts_link) {
    line += words(child->fts_name, child->fts_info, child->fts_level);
  }
  say(line, "in", working_directory());
  return first;
}

void follow_and_revisit(FTS* walk, FTSENT* entry) {
  if (entry->fts_number > 0) return;
  if (entry->fts_info == FTS_SL) fts_set(walk, entry, FTS_FOLLOW);
  if (entry->fts_info == FTS_F) fts_set(walk, entry, FTS_AGAIN);
  if (std::strcmp(entry->fts_name, "c") == 0) fts_set(walk, entry, FTS_SKIP);
}

void list_names_first(FTS* walk, FTSENT* entry) { show_children(walk, *entry, FTS_NAMEONLY); }

void instruct_children(FTS* walk, FTSENT* entry) {
  if (entry->fts_info != FTS_D) return;
  for (FTSENT* child = show_children(walk, *entry, 0); child != nullptr; child = child->fts_link) {
    if (child->fts_info == FTS_SL) fts_set(walk, child, FTS_FOLLOW);
    if (child->fts_name[0] == 'f') fts_set(walk, child, FTS_SKIP);
  }
}

void try_random_fts_instructions(int options, unsigned seed) {
  std::mt19937 random{seed};
  const auto script = [&](FTS* walk, FTSENT* entry) {
    const auto instruct = [&](FTSENT* target) {
      if (random() % 3 == 0) fts_set(walk, target, static_cast<int>(random() % (FTS_SKIP + 1)));
    };
    // FTS_AGAIN on a directory whose children were listed can make glibc use freed memory.
    if (random() % 2 == 0) return instruct(entry);
    FTSENT* child = show_children(walk, *entry, random() % 3 == 0 ? FTS_NAMEONLY : 0);
    for (; child != nullptr; child = child->fts_link) {
      if (random() % 4 == 0) fts_set(walk, child, random() % 2 == 0 ? FTS_SKIP : FTS_FOLLOW);
    }
  };
  show_fts({"tree/a", "linked/", "blind", "tree", "mounts", "hollow"}, options, seed % 2 == 0 ? by_name : nullptr,
           script);
}

void try_fts() {
  Lines roots = unusual_roots;
  std::erase(roots, "");
  for (int options = 0; options < 2 * FTS_XDEV; ++options) {
    const bool names_one_kind_of_walk = ((options & FTS_LOGICAL) != 0) != ((options & FTS_PHYSICAL) != 0);
    if (!names_one_kind_of_walk && !in_order) continue;
    show_fts({"tree"}, options, nullptr);
    show_fts(roots, options);
    for (unsigned seed = 0; in_order && seed < 4; ++seed) try_random_fts_instructions(options, 4 * options + seed);
    if ((options & (FTS_NOSTAT | FTS_SEEDOT)) != 0 && !in_order) continue;
    for (const auto script : {follow_and_revisit, list_names_first, instruct_children}) {
      show_fts({"tree", "linked", "mounts", "blind", "looped"}, options, by_name, script);
      show_fts({"hollow"}, options, by_name, script);
    }
  }
  show_fts({".."}, FTS_PHYSICAL);
  show_fts({"."}, FTS_PHYSICAL | FTS_NOSTAT | FTS_NOCHDIR);
  show_fts({"/"}, FTS_PHYSICAL, by_name, {}, 1);
  show_fts({"outside", "looped", "hollow"}, FTS_PHYSICAL, all_equal);
  for (const int most : {0, 1, 6}) show_fts({"tree/a", "outside"}, FTS_PHYSICAL, by_name, instruct_children, most);
  show_fts({"tree", ""}, FTS_PHYSICAL);
  show_fts({"tree"}, FTS_NAMEONLY);
  show_fts({"tree/empty"}, FTS_PHYSICAL, by_name, [](FTS* walk, FTSENT* entry) {
    const auto [result, error] = with_errno([&] { return fts_set(walk, entry, 99); });
    say("    bad instruction", result, error);
    show_children(walk, *entry, 99);
  });

  char root[] = "outside";
  char* const arguments[] = {root, nullptr};
  FTS64* const walk = fts64_open(arguments, FTS_PHYSICAL, nullptr);
  while (FTSENT64* const entry = fts64_read(walk)) {
    say("fts64", entry->fts_path, entry->fts_info, fts64_children(walk, 0) != nullptr);
    if (entry->fts_level == 1) fts64_set(walk, entry, FTS_SKIP);
  }
  say("fts64_close", fts64_close(walk));
}

// glob

int record_glob_error(const char* path, int error) {
  visits.push_back(words("error at", path, error));
  return 0;
}

template <class Found>
void say_matches(const Found& found, int flags) {
  say("  flags", found.gl_flags, "hooks", found.gl_opendir != nullptr, found.gl_lstat != nullptr);
  const Lines paths(found.gl_pathv + found.gl_offs, found.gl_pathv + found.gl_offs + found.gl_pathc);
  if ((flags & GLOB_NOSORT) != 0) return say_visits(paths);
  for (const string& path : paths) say(" ", path);
}

void show_glob(const char* title, decltype(first_glob)* match, const string& pattern, int flags) {
  glob_t found{};
  found.gl_offs = 2;
  const auto [result, error] = with_errno([&] { return match(pattern.c_str(), flags, record_glob_error, &found); });
  say(title, pattern, "flags", flags, "->", result, "errno", in_order ? error : 0);
  if ((flags & GLOB_ERR) != 0 && !in_order) visits.clear();
  say_visits(std::exchange(visits, {}));
  if (result == 0) say_matches(found, flags);
  globfree(&found);
}

void try_glob() {
  for (const string& pattern : Lines{"tree/*",
                                     "tree/*/",
                                     "tree/*/*",
                                     "*/*/*/*.nii",
                                     "tree/.*",
                                     "tree/file?.txt",
                                     "tree/[a-e]*",
                                     "tree/\\[x]",
                                     "tree/back\\slash",
                                     "tree/{a,empty,none}/*",
                                     "tree/dangling",
                                     "tree/d*",
                                     "tree/a",
                                     "tree/file.txt/*",
                                     "tree/unreadable/*",
                                     "blind/*/name",
                                     "unlisted/*",
                                     "unlisted/sub/*",
                                     "to_b/../*",
                                     "looped/*/*",
                                     "missing/*",
                                     "missing",
                                     "",
                                     "~no-such-user/*",
                                     "../*",
                                     "../*/*",
                                     working_directory() + "/outside/*/*"}) {
    for (const int flags : {0, GLOB_MARK, GLOB_NOSORT, GLOB_ERR, GLOB_NOCHECK, GLOB_NOESCAPE, GLOB_DOOFFS, GLOB_BRACE,
                            GLOB_NOMAGIC, GLOB_ONLYDIR | GLOB_MARK}) {
      show_glob("glob", glob, pattern, flags);
    }
    // Whether it finds a dangling link varies with glibc's release.
    if (pattern != "tree/dangling" || in_order) show_glob("first glob", first_glob, pattern, GLOB_MARK);
  }
  show_glob("glob", glob, "tree/*", GLOB_PERIOD);
  show_glob("glob", glob, "tree/*", 1 << 30);

  glob64_t appended{};
  for (const char* pattern : {"tree/a/*", "missing*", "outside/*"}) {
    say("glob64", pattern, glob64(pattern, appended.gl_pathc > 0 ? GLOB_APPEND : 0, nullptr, &appended));
    say_matches(appended, 0);
  }
  globfree64(&appended);

  for (const auto match : {first_glob, static_cast<decltype(&first_glob)>(glob)}) {
    glob_t hooked{};
    hooked.gl_opendir = [](const char*) -> void* { return opendir("outside"); };
    hooked.gl_readdir = [](void* stream) { return readdir(static_cast<DIR*>(stream)); };
    hooked.gl_closedir = [](void* stream) { closedir(static_cast<DIR*>(stream)); };
    hooked.gl_stat = [](const char*, struct stat* status) { return stat("missing", status); };
    hooked.gl_lstat = [](const char*, struct stat* status) { return lstat("outside", status); };
    say("glob with the caller's hooks", match("{virtual/*,literal}", GLOB_ALTDIRFUNC | GLOB_BRACE, nullptr, &hooked));
    say_matches(hooked, 0);
    say("then without", match("missing*", GLOB_APPEND, nullptr, &hooked));
    say_matches(hooked, 0);
    globfree(&hooked);
  }
}

// Names of things

void show_realpath(const string& path) {
  const char* const name = path.c_str();
  char buffer[PATH_MAX] = "untouched";
  const auto [result, error] = with_errno([&] { return realpath(name, buffer); });
  // What a failure leaves in the buffer varies with glibc's release when the path goes on past its last name.
  const bool is_settled =
      result != nullptr || ((error == ENOENT || error == EACCES) && !path.ends_with('/') && !path.ends_with('.'));
  say("realpath", path, "->", result == buffer, is_settled ? buffer : "", "errno", error);
  say("  allocated", take(realpath(name, nullptr)), take(canonicalize_file_name(name)));
  say("  first", first_realpath(name, buffer) != nullptr, take(first_realpath(name, nullptr)));
  say("  checked", look_up<char*(const char*, char*, size_t)>("__realpath_chk")(name, buffer, PATH_MAX) != nullptr);
}

void try_realpath() {
  for (const string& root : unusual_roots) {
    for (const char* rest : {"", "/", "/.", "/./..", "/x"}) show_realpath(root + rest);
  }
  for (const char* path : {".", "..", "//", "/../..", "absolute/b/up/b/../one.nii", "to_b/../../file.txt", "chain/39",
                           "chain/40", "tree/a/to_secret", "blind/unsearchable/name", "unlisted/sub/known"}) {
    show_realpath(path);
  }
  show_realpath("tree/" + string(NAME_MAX + 1, 'n'));
  string long_way;
  while (long_way.size() < 2 * PATH_MAX) long_way += "tree/../";
  show_realpath(long_way + "to_b");
  const auto [result, error] =
      with_errno([] { return look_up<char*(const char*, char*)>("realpath")(nullptr, nullptr); });
  say("realpath of null", take(result), error);
  say("dlsym finds the current realpath", take(look_up<char*(const char*, char*)>("realpath")("to_b", nullptr)));
}

// The status of a child that makes the call.
int status_after(const std::function<void()>& call) {
  std::cout.flush();
  const pid_t child = fork();
  if (child == 0) {
    std::signal(SIGABRT, [](int) { _exit(SIGABRT); });  // leaves no core file
    close(STDERR_FILENO);
    call();
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WEXITSTATUS(status);
}

void try_working_directory() {
  const string here = working_directory();
  for (const string& value : Lines{here + "/to_tree/..", here + "/tree", "missing", "."}) {
    setenv("PWD", value.c_str(), 1);
    say("get_current_dir_name with", value, take(get_current_dir_name()));
  }
  unsetenv("PWD");
  say("get_current_dir_name", take(get_current_dir_name()));

  char buffer[PATH_MAX];
  const auto unchecked = look_up<char*(char*)>("getwd");
  const auto checked = look_up<char*(char*, size_t)>("__getwd_chk");
  say("getwd", unchecked(buffer));
  say("getwd of null", with_errno([&] { return unchecked(nullptr); }).second);
  say("__getwd_chk", checked(buffer, sizeof buffer));
  say("short __getwd_chk", status_after([&] { checked(buffer, 2); }));
  say("short __realpath_chk",
      status_after([&] { look_up<char*(const char*, char*, size_t)>("__realpath_chk")(".", buffer, 9); }));

  must(chdir("unlisted"), "unlisted");
  show_nftw("sub", 2, FTW_CHDIR);
  show_fts({"sub"}, FTS_PHYSICAL);
  must(chdir(".."), here);
}

void try_ftok_and_remove() {
  for (const char* path : {"tree/file.txt", "tree/to_file", "tree", "tree/dangling", "missing"}) {
    const auto [key, error] = with_errno([&] { return ftok(path, 0x1c1); });
    struct stat status {};
    const bool exists = stat(path, &status) == 0;
    const auto expected = static_cast<key_t>(0xc1000000 | (status.st_dev & 0xff) << 16 | (status.st_ino & 0xffff));
    say("ftok", path, key == (exists ? expected : -1), "errno", error);
  }
  must(mkdir("temp/full", 0755), "full");
  make_file("temp/full/file");
  must(symlink("full", "temp/link"), "link");
  for (const char* path : {"temp/full", "temp/link/", "temp/link", "temp/full/file/", "temp/full/file", "temp/full/.",
                           "temp/full/", "temp/full", ""}) {
    const auto [result, error] = with_errno([&] { return remove(path); });
    say("remove", path, result, "errno", error);
  }
}

// Temporary names

string masked(string name, size_t suffix_length) {
  if (name.size() < suffix_length + 6) return name;
  const auto end = name.end() - static_cast<long>(suffix_length);
  if (string(end - 6, end) != "XXXXXX" && std::all_of(end - 6, end, isalnum)) std::fill(end - 6, end, '#');
  return name;
}

void show_created(const char* title, string name, int suffix_length, const std::function<int(char*)>& create) {
  const auto [fd, error] = with_errno([&] { return create(name.data()); });
  say(title, masked(name, std::max(suffix_length, 0)), "->", fd >= 0, "errno", error);
  if (fd < 0) return;
  struct stat status {};
  must(fstat(fd, &status), name);
  say(" ", describe(status), leads_to(name.c_str(), status), fcntl(fd, F_GETFL) & (O_ACCMODE | O_APPEND),
      fcntl(fd, F_GETFD));
  close(fd);
  must(remove(name.c_str()), name);
}

void try_temporary_files() {
  constexpr int flags = O_APPEND | O_CLOEXEC | O_WRONLY;
  for (const char* pattern : {"temp/XXXXXX", "XXXXXX", "temp/aXXXXXXXX", "to_b/XXXXXX", "temp/XXXXX", "temp/XXXXXXa",
                              "missing/XXXXXX", "tree/file.txt/XXXXXX", "unlisted/XXXXXX", "X", ""}) {
    show_created("mkstemp", pattern, 0, mkstemp);
    show_created("mkstemp64", pattern, 0, mkstemp64);
    show_created("mkostemp", pattern, 0, [](char* name) { return mkostemp(name, flags); });
    show_created("mkostemp64", pattern, 0, [](char* name) { return mkostemp64(name, flags); });
    show_created("mkdtemp", pattern, 0, [](char* name) { return mkdtemp(name) == name ? open(name, O_RDONLY) : -1; });
    const string suffixed = pattern + string{".nii"};
    for (const int length : {4, 3, -1, INT_MAX}) {
      show_created("mkstemps", suffixed, length, [&](char* name) { return mkstemps(name, length); });
      show_created("mkstemps64", suffixed, length, [&](char* name) { return mkstemps64(name, length); });
      show_created("mkostemps", suffixed, length, [&](char* name) { return mkostemps(name, length, flags); });
      show_created("mkostemps64", suffixed, length, [&](char* name) { return mkostemps64(name, length, flags); });
    }
    string name = pattern;
    const auto [result, error] = with_errno([&] { return look_up<char*(char*)>("mktemp")(name.data()); });
    say("mktemp", pattern, masked(result, 0), "errno", error, "exists", access(result, F_OK) == 0);
  }
}

void try_temporary_names() {
  for (const char* from_environment : {"temp//", "missing", "tree/file.txt"}) {
    setenv("TMPDIR", from_environment, 1);
    for (const char* directory : std::initializer_list<const char*>{"to_b/", "/", "missing", nullptr}) {
      for (const char* prefix : std::initializer_list<const char*>{"ab", "longer-than-five", "", nullptr}) {
        const auto [name, error] =
            with_errno([&] { return look_up<char*(const char*, const char*)>("tempnam")(directory, prefix); });
        say("tempnam", masked(take(name), 0), "errno", error);
      }
    }
  }

  const auto next_name = [] {
    string name = "temp/XXXXXX";
    return string{look_up<char*(char*)>("mktemp")(name.data())};
  };
  int channel[2];
  must(pipe(channel), "pipe");
  string from_child = next_name();
  status_after([&] { must(static_cast<int>(write(channel[1], next_name().c_str(), from_child.size())), "write"); });
  must(static_cast<int>(read(channel[0], from_child.data(), from_child.size())), "read");
  say("a child's name differs from its parent's", from_child != next_name());
  close(channel[0]);
  close(channel[1]);
}

// Callbacks that never return, each in a child since they leak descriptors

void try_leaving_callbacks() {
  const auto expect_throw = [](const char* title, void (*call)()) {
    const int status = status_after([&] {
      try {
        call();
      } catch (int thrown) {
        _exit(thrown);
      }
    });
    say("exception through", title, status);
  };
  expect_throw("nftw", [] {
    nftw(
        "tree", [](const char*, const struct stat*, int, FTW* place) { return place->level < 3 ? 0 : throw 42; }, 2, 0);
  });
  expect_throw("scandir's filter", [] {
    dirent** entries = nullptr;
    const auto filter = [](const dirent*) -> int { throw 42; };
    must(scandir("tree", &entries, filter, nullptr), "scandir");
  });
  expect_throw("fts",
               [] { show_fts({"tree"}, FTS_PHYSICAL, [](const FTSENT**, const FTSENT**) -> int { throw 42; }); });
  expect_throw("glob", [] {
    glob_t found{};
    first_glob(
        "missing/*", 0, [](const char*, int) -> int { throw 42; }, &found);  // unlike glob, not noexcept
  });

  static std::jmp_buf escape;
  say("longjmp through ftw", status_after([] {
        if (setjmp(escape) != 0) _exit(42);
        ftw(
            "tree", [](const char*, const struct stat*, int) -> int { std::longjmp(escape, 1); }, 2);
      }));
}

// Paths longer than PATH_MAX

void try_deep_tree() {
  constexpr int depth = 45;
  const string name(200, 'd');
  const string here = working_directory();
  for (int level = 0; level < depth; ++level) {
    must(mkdir(name.c_str(), 0755), "deep mkdir");
    must(chdir(name.c_str()), "deep chdir");
  }
  make_file("bottom");
  say("realpath far down", take(realpath(".", nullptr)), take(realpath("bottom", nullptr)));
  must(chdir(here.c_str()), here);

  for (const int flags : {0, +FTW_CHDIR, FTW_PHYS | FTW_DEPTH, FTW_CHDIR | FTW_DEPTH}) {
    show_nftw(name, 1, flags);
    if ((flags & FTW_CHDIR) != 0) continue;  // with more descriptors, glibc 2.36 aborts as the path passes PATH_MAX
    for (const int descriptors : {2, 50}) show_nftw(name, descriptors, flags);
  }
  for (const int options : {FTS_PHYSICAL, FTS_PHYSICAL | FTS_NOCHDIR, FTS_LOGICAL}) show_fts({name}, options);
  show_fts({name}, FTS_PHYSICAL, nullptr, [](FTS*, FTSENT* entry) {
    if (entry->fts_info != FTS_D) must(remove(entry->fts_accpath), "deep remove");
  });
}

}  // namespace

int main(int count, char** arguments) {
  const Lines options(arguments + 1, arguments + count);
  const bool deep = std::count(options.begin(), options.end(), "--deep") > 0;
  in_order = std::count(options.begin(), options.end(), "--in-order") > 0;
  if (options.size() != size_t{deep} + size_t{in_order}) {
    std::cerr << "usage: composites [--in-order] [--deep]\n";
    return 2;
  }

  umask(022);
  start_directory = working_directory();
  must(mkdir("composites", 0755), "composites");
  must(chdir("composites"), "composites");
  build_tree();

  for (const auto part : {try_scandir, try_ftw, try_glob, try_realpath, try_working_directory, try_ftok_and_remove,
                          try_temporary_files, try_temporary_names, try_leaving_callbacks}) {
    const int before = open_descriptors();
    part();
    say("descriptors left open", open_descriptors() - before);
  }
  if (deep) try_deep_tree();
  // Last, since glibc's fts leaks a descriptor when a followed link leads to an empty directory.
  try_fts();
  set_locked_modes(false);  // so that anyone can compare and remove the tree
}
