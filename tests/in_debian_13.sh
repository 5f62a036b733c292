#!/bin/sh
# Runs a command from the repository's root inside Debian 13, whose glibc TFX 1.21 needs.
# The home folder is shared, so Python 3.11 from pyenv or uv and cached weights are found there.
set -eu
system="${DEBIAN_13:-/var/tmp/histovote-debian-13}"
if [ ! -e "$system/ready" ]; then
    debootstrap --variant=minbase --include=make,g++,libsqlite3-0,libffi8,libexpat1,libreadline8t64 \
        trixie "$system" ${DEBIAN_MIRROR:-}
    touch "$system/ready"
fi
cp -L /etc/resolv.conf /etc/hosts "$system/etc/"
# In a mount namespace of its own, nothing stays mounted afterwards.
exec unshare --mount sh -euc '
    system="$1"; shift
    for folder in /proc /dev /etc/ssl /usr/share/ca-certificates /usr/local "$HOME" "$(dirname "$PWD")"; do
        mkdir -p "$system$folder"
        mount --rbind "$folder" "$system$folder"
    done
    exec chroot "$system" env -C "$PWD" -u HTTPLIB2_CA_CERTS "$@"
' sh "$system" "$@"
