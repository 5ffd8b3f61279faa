# Which folder may include which. CheckArrows.cmake holds the build to this table.
#
# may_include(FOLDER PLACE...) lets the files in and below FOLDER include each other, and the PLACEs: folders or single
# headers. Nothing follows from what a PLACE may include in turn. A subfolder with a row of its own gets the PLACEs of
# the rows above it too, but includes its siblings only if its row names them.

may_include(bpf)
may_include(userspace/support)
may_include(policies userspace/support)
may_include(userspace/table userspace/support)
may_include(userspace/view userspace/support userspace/table)

may_include(uring_flusher userspace/support userspace/table userspace/view policies/schedule)
set(io uring_flusher/io)
set(below_flush ${io} uring_flusher/common uring_flusher/encode)
set(below_schedule ${below_flush} uring_flusher/flush uring_flusher/space uring_flusher/prefetch uring_flusher/pack)
may_include(uring_flusher/io)
may_include(uring_flusher/common ${io})
may_include(uring_flusher/encode ${io})
may_include(uring_flusher/recovery ${io} uring_flusher/common)
may_include(uring_flusher/flush ${below_flush})
may_include(uring_flusher/space ${below_flush} uring_flusher/flush)
may_include(uring_flusher/cache)
may_include(uring_flusher/prefetch ${below_flush} uring_flusher/cache uring_flusher/space)
may_include(uring_flusher/pack ${below_flush} uring_flusher/flush uring_flusher/space uring_flusher/prefetch)
may_include(uring_flusher/schedule ${below_schedule})
may_include(uring_flusher/requests ${below_schedule} uring_flusher/schedule)

may_include(userspace/intercept userspace/support bpf/system_calls.h bpf/marks.h)
may_include(userspace/intercept/common)
may_include(userspace/intercept/programs userspace/table userspace/view)
may_include(userspace/intercept/libc userspace/table userspace/view userspace/intercept/common
            userspace/intercept/programs)
set(any_program userspace/intercept/programs/program_file.h userspace/intercept/programs/loading.h)
may_include(userspace/intercept/trap userspace/intercept/common ${any_program} userspace/view/migration/descriptors.h)
may_include(userspace/intercept/loader userspace/intercept/common ${any_program} userspace/intercept/trap)
may_include(userspace/intercept/trapped userspace/table userspace/view userspace/intercept/common
            userspace/intercept/programs userspace/intercept/libc userspace/intercept/trap userspace/intercept/loader)

may_include(userspace/launch userspace/support)
may_include(userspace/peers userspace/support userspace/table userspace/view userspace/launch uring_flusher/io)
may_include(userspace/run userspace/support userspace/table userspace/view userspace/intercept/programs userspace/launch
            userspace/peers/orders.h policies/schedule uring_flusher)

may_include(userspace/trace userspace/support)
may_include(userspace/trace/format)
may_include(userspace/trace/analysis userspace/trace/format)
may_include(userspace/trace/report userspace/trace/format userspace/trace/analysis)
may_include(userspace/trace/policy_input userspace/trace/format userspace/trace/analysis policies)
may_include(userspace/trace/collect userspace/trace/format userspace/launch userspace/intercept/common
            ${any_program} userspace/intercept/trap userspace/intercept/loader/client.h
            bpf/shared.h bpf/system_calls.h)
may_include(userspace/trace/in_run userspace/trace/format userspace/trace/collect userspace/launch userspace/table
            userspace/view)

may_include(userspace/history userspace/support userspace/launch userspace/run userspace/trace/format policies)
may_include(userspace/model userspace/support userspace/launch userspace/history policies/predictor)
may_include(userspace/cli userspace/support userspace/table userspace/view userspace/launch userspace/run
            userspace/trace userspace/history userspace/model policies uring_flusher/mover.h uring_flusher/cache
            userspace/intercept/programs/program.h)

# Pure code reads no file, clock or environment. It includes only pure code, and no system header that matches below.
pure(policies userspace/support/error.h userspace/support/function_ref.h userspace/support/nanoseconds.h
     userspace/support/path.h userspace/support/rule_program.h userspace/support/task.h userspace/support/text.h
     userspace/support/units.h)
set(impure_system_headers "^(sys/.*|linux/.*|(dirent|fcntl|stdio|unistd)\\.h|cstdio|filesystem|fstream|iostream|thread)$")
