# shellcheck shell=bash
# Programs with AddressSanitizer: plain, with default options of their own, and with files that its options name.
body='#include <stdio.h>
#include <stdlib.h>
int main(void) { FILE* f = fopen("d/f", "r"); printf("%c\n", fgetc(f)); fclose(f); fflush(stdout); return !malloc(9); }'
echo "$body" | cc -fsanitize=address -x c -o "$OUTSIDE/plain" -
printf '%s\n' "$body" 'const char* __asan_default_options(void) { return "detect_leaks=0"; }' |
  cc -fsanitize=address -x c -o "$OUTSIDE/own" -
unset ASAN_OPTIONS UBSAN_OPTIONS
mkdir d e logs; echo x > d/f
"$OUTSIDE/own"
echo detect_leaks=0 > e/options; ASAN_OPTIONS=include=e/options "$OUTSIDE/plain"
ASAN_OPTIONS=log_path=logs/asan "$OUTSIDE/plain" || grep -c '^Direct leak' logs/asan.*
rm logs/*
