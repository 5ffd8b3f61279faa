# shellcheck shell=bash
# Files that glibc reads by itself, because a variable names them. Each is new when it is read.
tokyo=/usr/share/zoneinfo/Asia/Tokyo
fresh() { mkdir "$1"; cp "$tokyo" "$1/zone"; }
fresh a; TZ=:$PWD/a/zone date -d @0 '+TZ %H:%M %Z'
fresh b; TZDIR=$PWD/b TZ=zone date -d @0 '+TZDIR %H:%M %Z'
fresh c; (cd c || exit; TZDIR=. TZ=zone date -d @0 '+relative %H:%M %Z')
fresh d; (export TZ=$PWD/d/zone; printf 'shell %(%H:%M %Z)T\n' 0)
fresh e; python3 -c 'import os, time; os.environ["TZ"] = os.path.abspath("e/zone"); print("setenv", time.ctime(0), time.mktime((1970, 1, 2, 0, 0, 0, 0, 0, 0)))'
fresh f; python3 -c 'import os, time; os.environ["TZ"] = os.path.abspath("f/later"); os.rename("f/zone", "f/later"); time.tzset(); print("tzset", time.tzname)'
cp /usr/share/zoneinfo/Asia/Kolkata a/zone; TZ=$PWD/a/zone date -d @0 '+rewritten %H:%M %Z'
rm a/zone; TZ=$PWD/a/zone date -d @0 '+removed %H:%M'

mkdir dates; echo '%Y/%m/%d' > dates/mask
DATEMSK=dates/mask python3 -c 'import ctypes; print("getdate", ctypes.CDLL(None).getdate(b"2020/01/02") != 0)'
mkdir converters; echo 'alias MYSET// ISO-8859-1//' > converters/gconv-modules
printf '\351\n' | GCONV_PATH=$PWD/converters iconv -f MYSET -t UTF-8
mkdir locales; cp -r /usr/lib/locale/C.utf8 locales/xx_XX.utf8
LOCPATH=$PWD/locales LC_ALL=xx_XX.utf8 locale charmap

for pattern in plain/%N.cat by_locale/%L/%N.cat; do
  file=${pattern/\%L/C}; file=${file/\%N/tool}; mkdir -p "${file%/*}"
  printf '%s\n' "\$set 1" "1 from $pattern" | gencat -o "$file" -
  NLSPATH=/nowhere/%N:$PWD/$pattern python3 -c '
import ctypes
libc = ctypes.CDLL(None)
libc.catopen.restype, libc.catgets.restype = ctypes.c_void_p, ctypes.c_char_p
print(libc.catgets(ctypes.c_void_p(libc.catopen(b"tool", 0)), 1, 1, b"missing"))'
done
