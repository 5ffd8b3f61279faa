"""Programs and libraries that the job builds run from their tiers, and behave as they would on the base."""
import platform

import pytest
import trees
from rig import DEFER, need, need_trap

PROGRAM = r"""#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <unistd.h>
int main(int count, char** words) {
  char name[16] = "", self[999] = "";
  extern char** environ;
  char** after = environ;
  while (*after++) continue;
  if (*after == NULL) return 99;  // the auxiliary vector should be here
  prctl(PR_GET_NAME, name);
  readlink("/proc/self/exe", self, sizeof self);
  printf("%s %s %s %s %p\n", words[0], name, self, (char*)getauxval(AT_EXECFN), getenv("SEA_EXECUTED"));
  return count - 1;
}"""
GO_PROGRAM = """package main
// #include <stdlib.h>
import "C"
import ("fmt"; "os"; "strings")
func main() {
  self, _ := os.Executable()
  fmt.Println(os.Args[0], self, C.abs(-1), strings.Contains(strings.Join(os.Environ(), " "), "SEA_EXECUTED"))
}"""
# Shell functions. `library FILE N` makes one whose value() is N, `outer FILE` one that passes on what it is linked to,
# and `user FILE` a program that prints it.
BUILD = r"""
library() { mkdir -p "$(dirname "$1")"
            echo "int value(void) { return $2; }" | cc -shared -fPIC -xc - -o "$1"; }
outer() { mkdir -p "$(dirname "$1")"
          echo 'int value(void); int outer(void) { return value(); }' | cc -shared -fPIC -xc - -o "$@"; }
user() { echo "#include <stdio.h>
               int ${CALL:-value}(void); int main() { printf(\"%d\\n\", ${CALL:-value}()); }" | cc -xc - -o "$@"; }
load() { python3 -c "import ctypes, sys; print(getattr(ctypes.CDLL(sys.argv[1]), sys.argv[2])())" "$1" "${2:-value}"; }
"""
loader_is_trapped = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 traps the dynamic loader")


def compare(rig, script, before="", waits=False, tiers=None):
    """Runs a script without Sea and with it, on a base that `before` has filled. Unless `waits`, nothing may reach the
    base before the script's `pause`, or its end."""
    need("cc")
    need_trap(rig)
    slow = rig.make_slow()
    script = script if "pause" in script else script + "\npause"
    rig.shell(BUILD + before)
    expected = rig.shell(BUILD + "pause() { :; }\n" + script).out
    trees.remove(*rig.base.iterdir())
    rig.shell(BUILD + before)
    creates = slow["creates"]
    job = rig.start_sea(BUILD + script, DEFER, tiers=tiers or [rig.disk]).reach_pause()
    assert waits or slow["creates"] == creates
    assert job.resume().wait().out == expected
    return expected


@pytest.mark.parametrize("compiler", ["cc", "cc -static", "cc -static-pie", "musl-gcc", "musl-gcc -static"])
def test_new_programs_and_scripts_run_before_the_base_has_them(rig, compiler):
    need(compiler.split()[0])
    (rig.outside / "p.c").write_text(PROGRAM)
    out = compare(rig, f"""
        mkdir -p bin; {compiler} -w "$OUTSIDE/p.c" -o bin/tool; bin/tool; bin/tool 1 2 || echo $?
        ln -s /bin/sh bin/shell; printf '#!%s\\necho $0 $1; cat /proc/$$/comm\\n' $PWD/bin/shell > go
        chmod +x go; ./go word
        echo "#!$PWD/bin/tool" > by-tool; chmod +x by-tool; ./by-tool || echo $?; pause
        chmod -x go; ./go 2> /dev/null || echo $?; chmod +x go; exec 3>> go; ./go 2> /dev/null || echo $?""")
    assert out.startswith(f"bin/tool tool {rig.base}/bin/tool bin/tool ")


def test_new_static_program_is_busy_while_it_runs_and_follows_its_file(rig):
    need("busybox")
    out = compare(rig, """
        cp "$(command -v busybox)" sh; mkfifo "$HOME/$$"
        ./sh -c 'echo > ~/$0; read line < ~/$0; readlink /proc/self/exe
                 mkdir d; mv sh d/ash; readlink /proc/self/exe' $$ &
        read line < ~/$$; (echo >> sh) 2>&1 | grep -o 'Text file busy'; echo > ~/$$; wait $!
        echo >> d/ash; echo free""")
    assert out == f"Text file busy\n{rig.base}/sh\n{rig.base}/d/ash\nfree\n"


def test_new_static_program_that_removes_its_file_is_told_so(rig):
    (rig.outside / "p.c").write_text(PROGRAM.replace("  readlink(", "  unlink(words[0]);\n  readlink("))
    assert f"{rig.base}/tool (deleted)" in compare(rig, 'cc -w -static "$OUTSIDE/p.c" -o tool; ./tool')


@pytest.mark.slow
def test_new_go_program_with_c_in_it_runs_before_the_base_has_it(rig):
    need("go")
    (rig.outside / "p.go").write_text(GO_PROGRAM)
    rig.shell("go build -o tool p.go", cwd=rig.outside)
    assert compare(rig, 'cp "$OUTSIDE/tool" .; ./tool') == f"./tool {rig.base}/tool 1 false\n"


LOADS = {
    "by-path": "library new/k.so 1; load $PWD/new/k.so; load ./new/k.so; cd new; load ./k.so; load ../new/k.so",
    "with-any-name": "library new/kernel.bin 1; load new/kernel.bin",
    "through-links": "library new/libv.so.1.2 1; ln -s libv.so.1.2 new/libv.so; ln -s new to; load to/libv.so",
    "by-origin": """library new/libs/libv.so 1; outer new/py/m.so -Lnew/libs -lv -Wl,-rpath,'$ORIGIN/../libs'
                    load $PWD/new/py/m.so outer; cd new/py; load ./m.so outer""",
    "rebuilt": "library k.so 2; load ./k.so; library k.so 1; load ./k.so",
    "removed": "library k.so 1; load ./k.so; rm k.so; load ./k.so 2>&1 | grep -c 'No such file'",
    "past-a-new-directory": 'library "$OUTSIDE/k.so" 1; mkdir new; load new/../../outside/k.so',
    "after-another-program": """library new/k.so 2; library "$OUTSIDE/libv.so" 1
                                user tool -L"$OUTSIDE" -lv -Wl,-rpath,"$OUTSIDE"; ./tool""",
}


@loader_is_trapped
@pytest.mark.parametrize("way", LOADS)
def test_new_library_is_loaded_before_the_base_has_it(rig, way):
    assert compare(rig, LOADS[way]).endswith("1\n")


@loader_is_trapped
def test_new_library_shows_its_own_path_and_is_loaded_by_a_thread_that_glibc_started(rig):
    (rig.outside / "p.c").write_text(r"""#define _GNU_SOURCE
        #include <dlfcn.h>
        #include <signal.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <time.h>
        #include <unistd.h>
        void load(union sigval unused) {
          void* library = dlopen("./k.so", RTLD_NOW);
          char origin[4096];
          Dl_info info;
          dladdr(dlsym(library, "value"), &info);
          dlinfo(library, RTLD_DI_ORIGIN, origin);
          printf("%s %s\n", info.dli_fname, origin);
          exit(0);
        }
        int main() {
          timer_t timer;
          timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_THREAD, .sigev_notify_function = load},
                       &timer);
          timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL);
          sleep(60);
        }""")
    out = compare(rig, 'library new/k.so 1; cc "$OUTSIDE/p.c" -o tool -ldl -lrt; cd new; ../tool')
    assert out == f"./k.so {rig.base}/new/.\n"


TWICE = r"""#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
int main(int count, char** words) {
  void* first = dlopen(words[1], RTLD_NOW);
  system(words[2]);
  printf("%d\n", first != NULL && first == dlopen("./alias.so", RTLD_NOW));
}"""


@pytest.mark.parametrize("between", ["true", "touch libv.so", "sea flush", "$OUTSIDE/linked"])
@pytest.mark.parametrize("first", ["tool ./libv.so", "linked libv.so"])
def test_library_is_loaded_once_whichever_copy_came_first(rig, first, between):
    (rig.outside / "p.c").write_text(TWICE)
    assert compare(rig, f"""library libv.so 1; ln -s libv.so alias.so; cc -w "$OUTSIDE/p.c" -o tool -ldl
        cc -w "$OUTSIDE/p.c" -o linked -ldl -Wl,--no-as-needed -L. -lv -Wl,-rpath,$PWD
        user "$OUTSIDE/linked" -L. -lv -Wl,-rpath,$PWD; ./{first} '{between} > /dev/null 2>&1'""",
                   waits=True) == "1\n"


@loader_is_trapped
def test_library_is_loaded_once_under_two_names(rig):
    (rig.outside / "p.c").write_text(TWICE)
    assert compare(rig, """library libv.so 1; ln libv.so alias.so
        cc -w "$OUTSIDE/p.c" -o linked -ldl -Wl,--no-as-needed -L. -lv -Wl,-rpath,$PWD; ./linked libv.so true""",
                   waits=True) == "1\n"


@loader_is_trapped
def test_library_is_loaded_once_although_sea_steps_aside_meanwhile(rig):
    (rig.outside / "p.c").write_text(TWICE)
    rig.env["SEA_STEP_ASIDE"] = "tee"
    assert compare(rig, """library libv.so 1; ln -s libv.so alias.so; cc -w "$OUTSIDE/p.c" -o tool -ldl
        mkfifo ~/$$ ~/$$.up; exec 5<> ~/$$; echo >&5
        ./tool ./libv.so "tee < ~/$$ > ~/$$.up 5>&- & read line < ~/$$.up"; exec 5>&-""", waits=True) == "1\n"


@pytest.mark.parametrize("child", ["fork()", "_Fork()", "syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)"])
def test_child_loads_the_new_library_however_it_was_made(rig, child):
    (rig.outside / "p.c").write_text(f"""#define _GNU_SOURCE
        #include <dlfcn.h>
        #include <signal.h>
        #include <sys/syscall.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main() {{
          int status = 0;
          dlopen("libm.so.6", RTLD_NOW);
          if ({child} == 0) _exit(((int (*)(void))dlsym(dlopen("./k.so", RTLD_NOW), "value"))());
          return wait(&status), WEXITSTATUS(status);
        }}""")
    script = 'library k.so 2; cc "$OUTSIDE/p.c" -o tool -ldl; ./tool || echo $?'
    assert compare(rig, script, "library k.so 1", waits=True) == "2\n"


def test_new_library_finds_its_neighbour_in_a_mount_directory(rig):
    need("cc")
    script = f"cd {rig.root}/mount; {LOADS['by-origin']}"
    assert rig.sea(BUILD + script, DEFER, arguments=["--mount", rig.directory("mount")]).out == "1\n1\n"


@pytest.mark.parametrize("compiler", ["cc", "musl-gcc"])
def test_program_starts_with_a_dynamic_loader_that_the_job_has_made(rig, compiler):
    need(compiler, "readelf")
    assert compare(rig, f"""echo 'int main() {{ return 7; }}' > p.c; {compiler} p.c -o tool
        loader=$(readelf -l tool | grep -o '/.*/ld-[^]]*'); mkdir own; cp $loader own/real
        ln -s real own/${{loader##*/}}
        {compiler} p.c -o tool -Wl,--dynamic-linker=$PWD/own/${{loader##*/}}; ./tool || echo $?""", waits=True) == "7\n"


@loader_is_trapped
def test_library_that_takes_the_place_of_a_loaded_one_is_another(rig):
    (rig.outside / "p.c").write_text(TWICE)
    assert compare(rig, """library libv.so 1; library next 2; ln -s libv.so alias.so
        cc -w "$OUTSIDE/p.c" -o linked -ldl -Wl,--no-as-needed -L. -lv -Wl,-rpath,$PWD
        ./linked libv.so 'mv next libv.so'; ./linked libv.so 'cp libv.so next; rm libv.so; cp next libv.so'""",
                   waits=True) == "0\n0\n"


# Each has an installed program that prints 1, and a change after which it must print 2.
TOOL = '"$OUTSIDE/tool"'
LINKED = f"library lib/libv.so 1; user {TOOL} -Llib -lv"
STARTS = {
    "run-path": (f"{LINKED} -Wl,-rpath,$PWD/lib", f"library lib/libv.so 2; {TOOL}"),
    "variable": (LINKED, f"library new/libv.so 2; LD_LIBRARY_PATH=$PWD/new:$PWD/lib {TOOL}"),
    "relative": (LINKED, f"library new/libv.so 2; cd new; LD_LIBRARY_PATH=: {TOOL}"),
    "preloaded": (f"{LINKED} -Wl,-rpath,$PWD/lib", f"library new/p.so 2; LD_PRELOAD=$PWD/new/p.so {TOOL}"),
    "needed-by-another": (f"""library lib/libv.so 1; outer "$OUTSIDE/libo.so" -Llib -lv -Wl,-rpath,$PWD/lib
                              CALL=outer user {TOOL} -L"$OUTSIDE" -lo -Wl,-rpath,'$ORIGIN'""",
                          f"library lib/libv.so 2; {TOOL}"),
    "behind-an-old-link": (f"library lib/libreal.so 1; ln -s libreal.so lib/libv.so; user {TOOL} -Llib -lv "
                           "-Wl,-rpath,$PWD/lib", f"library lib/libreal.so 2; {TOOL}"),
    "behind-a-new-link": (f"library v1/libv.so 1; library v2/libv.so 2; ln -s v1 lib; user {TOOL} -Llib -lv "
                          "-Wl,-rpath,$PWD/lib", f"ln -sfn v2 lib; {TOOL}"),
    "behind-a-link-of-another": (f"""library v1/libv.so 1; library v2/libv.so 2; ln -s v1 lib
                                     outer "$OUTSIDE/libo.so" -Llib -lv -Wl,-rpath,$PWD/lib
                                     CALL=outer user {TOOL} -L"$OUTSIDE" -lo -Wl,-rpath,'$ORIGIN'""",
                                 f"ln -sfn v2 lib; {TOOL}"),
    "behind-a-first-link": (f"library v2/libv.so 2; {LINKED} -Wl,-rpath,$PWD/to:$PWD/lib", f"ln -s v2 to; {TOOL}"),
    "behind-a-first-link-beside-a-new-library": (f"library v2/libv.so 2; {LINKED} -Wl,-rpath,$PWD/to:$PWD/lib",
                                                 f"library other.so 3; ln -s v2 to; {TOOL}"),
    "behind-a-first-link-in-a-variable": (f"library v2/libv.so 2; {LINKED}",
                                          f"mkdir new; ln -s ../v2 new/to; LD_LIBRARY_PATH=new/to:lib {TOOL}"),
    "preloaded-behind-a-first-link": (f"library v2/p.so 2; {LINKED} -Wl,-rpath,$PWD/lib",
                                      f"ln -s v2 to; LD_PRELOAD=$PWD/to/p.so {TOOL}"),
    "above-a-new-directory": (f"library v2/libv.so 2; {LINKED}", f"mkdir new; cd new; LD_LIBRARY_PATH=../v2 {TOOL}"),
    "above-a-new-directory-by-run-path": ("library v2/libv.so 2",
                                          "mkdir new; user new/tool -Lv2 -lv -Wl,-rpath,../v2; cd new; ./tool"),
    "behind-a-link-that-came-and-went": (f"library old/libv.so 2; {LINKED} -Wl,-rpath,$PWD/to:$PWD/old",
                                         f"ln -s lib to; {TOOL} > /dev/null; mv to away; {TOOL}"),
    "behind-a-removed-link": (f"library old/libv.so 2; {LINKED} -Wl,-rpath,$PWD/to:$PWD/old; ln -s lib to",
                              f"rm to; {TOOL}"),
    "uncovered": (f"library old/libv.so 2; {LINKED} -Wl,-rpath,$PWD/lib:$PWD/old", f"rm lib/libv.so; {TOOL}"),
    "uncovered-behind-a-link": (f"library old/libv.so 2; library lib/libreal.so 1; ln -s libreal.so lib/libv.so; "
                                f"user {TOOL} -Llib -lv -Wl,-rpath,$PWD/lib:$PWD/old", f"rm lib/libreal.so; {TOOL}"),
    "needed-by-a-variant": (f"""library lib/libv.so 1; search="-Llib -Wl,-rpath,$PWD/lib"
                                outer lib/glibc-hwcaps/x86-64-v2/libo.so $search -lv
                                echo 'int outer() {{ return 2; }}' | cc -shared -xc - -o lib/libo.so
                                CALL=outer user {TOOL} $search -lo""", f"library lib/libv.so 2; {TOOL}"),
    "auditor": (f"library lib/libv.so 1; user {TOOL} -Llib -lv -Wl,-rpath,$PWD/lib,--audit=$PWD/a.so",
                f"""echo 'int la_version(int v) {{ return write(1, "2\\n", 2), v; }}' |
                      cc -include unistd.h -shared -fPIC -xc - -o a.so
                    {TOOL} | sed -n 1p"""),
    "as-interpreter": (f"{LINKED} -Wl,-rpath,$PWD/lib", 'library lib/libv.so 2; echo "#!$OUTSIDE/tool" > go; '
                       "chmod +x go; ./go"),
    "by-the-loader": (LINKED, f"""library new/libv.so 2
                                  "$(realpath "$(ldd /bin/sh | grep -o '/.*/ld-[^ ]*')")" --library-path new {TOOL}"""),
    "again-and-again": (f"{LINKED} -Wl,-rpath,$PWD/lib", f"""library other.so 3
                        for n in $(seq 40); do {TOOL} > /dev/null; done; library lib/libv.so 2; {TOOL}"""),
}


@pytest.mark.parametrize("way", STARTS)
def test_program_starts_with_the_library_that_the_job_has_just_put_in_its_way(rig, way):
    before, script = STARTS[way]
    assert compare(rig, script, before, waits=True) == "2\n"


def test_program_does_not_wait_for_links_that_are_not_in_its_way(rig):
    script = f"mkdir task; cd task; ln -s ../lib input; LD_LIBRARY_PATH=$OLDPWD/lib {TOOL}"
    assert compare(rig, script, f"{LINKED} -Wl,-rpath,$PWD/lib") == "1\n"


def test_change_to_an_old_link_takes_no_new_ones_to_the_base(rig):
    script = f"""ln -sfn v2 latest; export LD_LIBRARY_PATH=$PWD/lib:
        for n in 1 2 3; do mkdir task$n; (cd task$n; ln -s ../lib input; {TOOL}); done; pause"""
    need("cc")
    need_trap(rig)
    slow = rig.make_slow()
    rig.shell(f"{BUILD}{LINKED}; ln -s v1 latest")
    creates = slow["creates"]
    job = rig.start_sea(script, DEFER).reach_pause()
    assert slow["creates"] <= creates + 1
    assert job.resume().wait().out == "1\n" * 3


def test_installed_program_follows_changes_to_its_dynamic_loader(rig):
    need("readelf")
    before = f"""loader=$(readelf -l /bin/sh | grep -o '/.*/ld-[^]]*')
        mkdir -p "$OUTSIDE/own"; cp $loader "$OUTSIDE/own"
        echo 'int main() {{ return 7; }}' | cc -xc - -o {TOOL} -Wl,--dynamic-linker=$PWD/own/${{loader##*/}}"""
    script = f"""try() {{ {TOOL} 2> /dev/null || echo $?; }}
        try; cp -r "$OUTSIDE/own" .; try; rm -r own; ln -s "$OUTSIDE/own" .; try; rm own; try"""
    assert compare(rig, script, before, waits=True) == "127\n7\n7\n127\n"


def test_code_goes_through_the_base_if_its_tier_runs_none(rig):
    tier = rig.directory("noexec")
    rig.mount(tier, "tmpfs", "noexec")
    script = "library new/k.so 1; load new/k.so; user tool -static -Dvalue=getchar; ./tool"
    assert compare(rig, script, waits=True, tiers=[tier]) == "1\n-1\n"
