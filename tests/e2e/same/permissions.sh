# shellcheck shell=bash
set -e
try() { "$@" 2>&1 || echo "status $?"; }
try touch locked/f; try mkdir locked/d; try sh -c 'echo x > old/readonly'; cat old/readonly
mkdir project/sub && echo x > project/sub/f && echo y > project/g && stat -c '%n %g %a' project/sub project/sub/f project/g
mkdir project_acl/sub && echo x > project_acl/sub/f
(umask 077 && mkdir mine && echo s > mine/secret && stat -c %a mine mine/secret)
(umask 002 && mkdir ours && echo s > ours/open && chgrp "$SECOND_GROUP" ours/open && stat -c '%a %g' ours/open)
mkdir sealed && echo inside > sealed/f && chmod 444 sealed/f && chmod 555 sealed && try rm -f sealed/f
echo hidden > unreadable && chmod 000 unreadable && try cat unreadable
mkdir nosearch && echo x > nosearch/f && chmod 600 nosearch && try cat nosearch/f
echo tagged > tagged && setfattr -n user.origin -v scanner tagged && getfattr -d tagged
for n in $(seq 10); do echo $n > mine/$n; done
echo shared > listed && setfacl -m "g:$SECOND_GROUP:rw" listed && mkdir inherits && setfacl -d -m o::- inherits
echo x > inherits/f && setfattr -n user.kind -v folder inherits && sleep 0.3 && getfattr -d tagged inherits
getfacl -n listed inherits inherits/f project_acl/sub project_acl/sub/f
