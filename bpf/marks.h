// How the view of a `sea run` speaks to the BPF programs, through the sixth argument of a system call.
#pragma once

// With the call's number and its first two arguments, by exclusive or, for a call that Sea makes for itself.
enum { kOwnCallMark = 0x5ea0c411 };

// The view answers many of the job's calls without the kernel, and makes others on files with other names. So it
// announces each call that it has served, with a getpid that has this mark and the arguments below.
enum { kAnnouncementMark = 0x5ea05e4d };

enum AnnouncementArgument {
  kAnnouncedCall,    // the number of a system call like it in the high half, and that call's flags in the low half
  kAnnouncedPath,    // absolute, or null if it could not be had
  kAnnouncedTarget,  // the same, or a link's text
  kAnnouncedResult,
  kAnnouncedStart,
  kMarkArgument,
};

// Among the flags of an open, O_EXCL says that the call made the file.
