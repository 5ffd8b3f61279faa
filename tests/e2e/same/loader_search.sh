# shellcheck shell=bash
# The loader finds new libraries by itself, whatever they are called.
library() { mkdir -p "${1%/*}"; echo "$2" | cc -shared -fPIC -x c - -x none -o "$1" "${@:3}"; }
call() { python3 -c "import ctypes; print('$1', ctypes.CDLL('$1').v())" 2>&1 | tail -1; }
library a/tool.plugin 'int v(void) { return 1; }'
LD_LIBRARY_PATH=$PWD/a call tool.plugin
rm a/tool.plugin; LD_LIBRARY_PATH=$PWD/a call tool.plugin
library b/real.1 'int v(void) { return 2; }'; ln -s real.1 b/link.mod; ln -s b by_link
LD_LIBRARY_PATH=by_link call link.mod

library c/inner.x 'int w(void) { return 3; }' -Wl,-soname,inner.x
library c/outer.so.1 'int w(void); int v(void) { return w(); }' c/inner.x -Wl,-soname,outer.so.1,-rpath,'$ORIGIN'
mkdir bin; echo 'int v(void); int main(void) { return v(); }' | cc -x c - -x none c/outer.so.1 -o bin/m -Wl,-rpath,'$ORIGIN/../c'
bin/m || echo "needed $?"

library plugins/by_runpath.mod 'int v(void) { return 5; }'
echo '#include <dlfcn.h>
int main(void) { return ((int (*)(void))dlsym(dlopen("by_runpath.mod", RTLD_NOW), "v"))(); }' |
  cc -x c - -o bin/host -ldl -Wl,-rpath,'$ORIGIN/../plugins'
bin/host || echo "runpath $?"

library d/early 'int getpid(void) { return 4; }'
LD_PRELOAD=$PWD/d/early python3 -c 'import os; print("preloaded", os.getpid())'

mkdir empty
LD_LIBRARY_PATH=$PWD/empty python3 -c '
import ctypes, shutil
shutil.copy("b/real.1", "empty/liblate.so")
print("made after the start", ctypes.CDLL("liblate.so").v())'
