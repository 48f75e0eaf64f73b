FROM nvidia/cuda:13.0.0-devel-ubuntu24.04

RUN apt-get update \
 && apt-get install -y --no-install-recommends cmake gdb ninja-build sccache \
 && rm -rf /var/lib/apt/lists/*
