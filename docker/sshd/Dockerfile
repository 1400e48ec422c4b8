# An SSH host for tests, with sshd's default limits and one account for each login shell: bash, fish and tcsh.
ARG BASE_IMAGE=debian:bookworm-slim
FROM ${BASE_IMAGE}

# A base image that has these already builds with no network.
RUN packages="openssh-server python3 procps fish tcsh"; \
    dpkg -s $packages >/dev/null 2>&1 || { \
      apt-get update && apt-get install -y --no-install-recommends $packages && rm -rf /var/lib/apt/lists/*; \
    }

RUN rm -f /etc/ssh/ssh_host_* && mkdir -p /run/sshd && \
    for shell in bash fish tcsh; do useradd --create-home --shell "/usr/bin/$shell" --password '*' "$shell" || exit; done

COPY start.sh /usr/local/bin/start-sshd
EXPOSE 22
CMD ["sh", "/usr/local/bin/start-sshd"]
