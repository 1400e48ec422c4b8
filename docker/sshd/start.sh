#!/bin/sh
# Lets the public key in $AUTHORIZED_KEY log in to every account. Each container makes its own host key.
set -eu
printf '%s\n' "${AUTHORIZED_KEY:?Set AUTHORIZED_KEY to a public key}" >/etc/ssh/authorized_keys
[ -f /etc/ssh/ssh_host_ed25519_key ] || ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
exec /usr/sbin/sshd -D -e -h /etc/ssh/ssh_host_ed25519_key -o AuthorizedKeysFile=/etc/ssh/authorized_keys \
  -o PermitRootLogin=no "$@"
