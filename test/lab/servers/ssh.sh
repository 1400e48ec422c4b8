# shellcheck shell=bash
# An OpenSSH server with its default limits, and one account without privilege that logs in by key.

ssh_variables() {
  export LAB_SSH_PORT=2222 LAB_SSH_USER=guesthouse-test
  export LAB_SSH_KEY=$STATE/ssh/id LAB_KNOWN_HOSTS=$STATE/ssh/known_hosts
}

ssh_install() {
  from_debian openssh-server openssh-client
  # The password "*" matches nothing, yet does not lock the account, which sshd would refuse.
  id "$LAB_SSH_USER" &>/dev/null || useradd --create-home --shell /bin/bash --password '*' "$LAB_SSH_USER"
}

ssh_start() {
  local folder=$STATE/ssh
  mkdir -p "$folder" /run/sshd
  ssh-keygen -q -t ed25519 -N '' -f "$folder/host"
  ssh-keygen -q -t ed25519 -N '' -f "$LAB_SSH_KEY"
  echo "[127.0.0.1]:$LAB_SSH_PORT $(<"$folder/host.pub")" >"$LAB_KNOWN_HOSTS"
  cat >"$folder/sshd_config" <<END
ListenAddress 127.0.0.1:$LAB_SSH_PORT
HostKey $folder/host
AllowUsers $LAB_SSH_USER
AuthorizedKeysFile $LAB_SSH_KEY.pub
StrictModes no
PasswordAuthentication no
PidFile none
Subsystem sftp internal-sftp
END
  start_daemon ssh /usr/sbin/sshd -D -e -f "$folder/sshd_config"
  wait_for ssh ssh -F none -o BatchMode=yes -o "UserKnownHostsFile=$LAB_KNOWN_HOSTS" \
    -i "$LAB_SSH_KEY" -p "$LAB_SSH_PORT" "$LAB_SSH_USER@127.0.0.1" true
}
