#!/bin/bash
# missing.sh RUNTIME OBJECT...: prints a function for each call that NVIDIA's runtime exports and our objects lack.
# Torch cannot load without them. Each says its name and fails.
set -euo pipefail

names() {
  nm --defined-only --format=just-symbols "$@" | sed 's/@.*//' | grep 'cuda[A-Z]' | sort -u
}

echo 'extern "C" int standinMissing(const char*);'
comm -23 <(names --dynamic "$1") <(names "${@:2}") | sed 's/.*/extern "C" int &() { return standinMissing("&"); }/'
