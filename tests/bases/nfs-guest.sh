# shellcheck shell=bash
# Runs in the virtual machine of on-nfs: starts the server, mounts its export, and runs the arguments.
#
#   /mnt/nfs4, /mnt/nfs3    the export, by NFS 4.2 and by NFS 3
#   /mnt/other              the same export with caches of its own, as a second node has
#   /mnt/squashed           another export, on which root is an ordinary user
set -euo pipefail
export PATH=/usr/sbin:/usr/bin HOME=/tmp PYTHONDONTWRITEBYTECODE=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
# shellcheck source=tests/bases/common.sh
. "${0%/*}/common.sh"

mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mount -t nfsd nfsd /proc/fs/nfsd
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin && ln -s fd/1 /dev/stdout && ln -s fd/2 /dev/stderr
mkdir -p /dev/shm /srv /run/rpcbind /mnt/{nfs4,nfs3,other,squashed}
mount -t tmpfs tmpfs /dev/shm
mount -t ext4 /dev/vda /srv
# Version 4 changes exports only at a mount point.
for export in /srv/{open,squashed}; do mkdir -m 1777 "$export" && mount --bind "$export" "$export"; done
ip link set lo up

: > /var/lib/nfs/etab
cat > /etc/exports << END
/srv 127.0.0.0/8(ro,fsid=0,no_subtree_check)
/srv/open 127.0.0.0/8(rw,fsid=1,no_subtree_check,no_root_squash)
/srv/squashed 127.0.0.0/8(rw,fsid=2,no_subtree_check,root_squash,anonuid=65532,anongid=65532)
END
unpacked nfs rpcbind
unpacked nfs exportfs -a
unpacked nfs rpc.mountd
unpacked nfs rpc.nfsd 8
# No client has state to reclaim.
echo Y > /proc/fs/nfsd/v4_end_grace

unpacked nfs mount.nfs 127.0.0.1:/open /mnt/nfs4 -o vers=4.2
unpacked nfs mount.nfs 127.0.0.1:/squashed /mnt/squashed -o vers=4.2
unpacked nfs mount.nfs 127.0.0.1:/srv/open /mnt/nfs3 -o vers=3,nolock
# Version 4 would notice that this is the same machine, and share its state with the first client.
unpacked nfs mount.nfs 127.0.0.2:/srv/open /mnt/other -o vers=3,nolock,nosharecache

export SEA_TEST_MOUNTS=/mnt/nfs4:/mnt/nfs3 SEA_TEST_OTHER_CLIENT=/mnt/other SEA_TEST_SQUASHED=/mnt/squashed
"$@" < /dev/null 2>&1 | cat
