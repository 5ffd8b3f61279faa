# shellcheck shell=bash
set -e
mkdir proj && cd proj
echo 'int answer(void) { return 42; }' > answer.c
printf '#include <stdio.h>\nint answer(void);\nint main(void) { printf("%%d\\n", answer()); }\n' > main.c
printf 'prog: main.o libanswer.a\n\tcc -o $@ $^\nlibanswer.a: answer.o\n\tar rcD $@ $^\n' > Makefile
make -s && ./prog && sleep 0.3 && make -q && echo up to date
sed -i s/42/43/ answer.c && make -s && PATH="$PWD:$PATH" env prog
printf '#!/bin/sh\necho "$0" "$(cd "$(dirname "$0")" && pwd -P)"\ncat "$(dirname "$0")/../old/a.txt"\n' > script && chmod +x script
./script && "$PWD/script" && echo . | xargs ./script
cc -shared -fPIC answer.c -o libplug.so && python3 -c 'import ctypes; print(ctypes.CDLL("./libplug.so").answer())'
cc main.o -L. -lplug -Wl,-rpath,'$ORIGIN' -o dynamic && ./dynamic
