# Stands in for a Linux runner when you run a job here. In CI the job runs on the runner itself.
# `ci-matrix import` wrote it, and it is yours to edit.
ARG BASE=ubuntu:24.04
FROM $BASE

# As on a hosted runner, apt asks no questions and keeps its package lists.
ENV DEBIAN_FRONTEND=noninteractive LANG=C.UTF-8
RUN echo 'APT::Get::Assume-Yes "true";' > /etc/apt/apt.conf.d/90assume-yes \
 && apt-get update \
 && apt-get install --no-install-recommends \
      autoconf automake bison build-essential bzip2 ca-certificates curl file flex git gnupg \
      iproute2 jq libssl-dev libtool locales lsb-release netbase ninja-build openssh-client \
      pkg-config procps python-is-python3 python3-dev python3-pip python3-venv rsync \
      software-properties-common sudo time tzdata unzip wget xz-utils zip zlib1g-dev zstd \
 && localedef -i en_US -f UTF-8 en_US.UTF-8

# pip may install outside a virtual environment, and CMake is newer than the distribution's.
RUN rm -f /usr/lib/python3*/EXTERNALLY-MANAGED && pip install --no-cache-dir 'cmake<4'

# sudo keeps the variables that point to a proxy and its certificates.
RUN useradd --create-home --uid 1001 --shell /bin/bash runner \
 && printf '%s\n' 'runner ALL=(ALL) NOPASSWD:ALL' \
      'Defaults env_keep += "DEBIAN_FRONTEND APT_CONFIG *_proxy *_PROXY *_CERT* *_CA*"' \
      > /etc/sudoers.d/runner \
 && chmod 777 /opt /usr/local/bin

# Larger tools that the runner's jobs name. One that this release lacks is passed over.
ARG PACKAGES=
RUN apt-get update && apt-get install --no-install-recommends \
      $(apt-cache pkgnames | grep -xF "$(printf '%s\n' $PACKAGES)")

USER runner
RUN mkdir -m 700 ~/.ssh && if command -v rustup; then rustup default stable; fi
ENV USER=runner PATH=/home/runner/.local/bin:/home/runner/.cargo/bin:$PATH
