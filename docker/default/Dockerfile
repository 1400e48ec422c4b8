# The default image, with the tools that an agent reaches for first. A sandbox has no network to install them with.
#   docker build -t guesthouse docker/default
ARG BASE=python:3.13-slim
FROM ${BASE}

RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates curl git jq make patch procps ripgrep unzip xz-utils \
 && rm -rf /var/lib/apt/lists/*

WORKDIR /workspace
