---
namespace: gpufleet
name: preflight
version: 0.4.0
readme: README.md
authors:
  - The gpufleet.preflight contributors
description: Find the bad host, NIC or GPU before a training job does
license:
  - GPL-3.0-or-later
tags: [infrastructure, linux, networking, monitoring, gpu, nccl, rdma]
build_ignore:
  - .*
  - "*.tar.gz"
  - "*__pycache__"
  - build
  - collections
  - extensions
  - reports
  - tests
  - tools
  - Makefile
  - preflight.yml
  - pyproject.toml
  - requirements-*.txt
