#!/bin/bash
# fetch.sh DIR: unpacks Debian's source package of NCCL as DIR/source.
set -euo pipefail

VERSION=2.29.7-1
SHA256=e67239212c395bfdb398a7519491840d06fdf6b599c299f97c7ed0109777bba1
KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg
DIR=${1:?usage: fetch.sh DIR}

fail() {
  echo "$*" >&2
  exit 1
}

# A private state, so that the machine's own sources and lists stay as they are.
private_apt() {
  apt-get -qq -o Dir::Etc::sourcelist="$DIR/apt/sources.list" -o Dir::Etc::sourceparts="$DIR/apt/empty" \
    -o Dir::State::lists="$DIR/apt/lists" -o Dir::Cache="$DIR/apt/cache" -o APT::Sandbox::User="$(id -un)" "$@"
}

# shellcheck disable=SC2016  # apt expands it
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
[ -n "$mirror" ] || fail "apt knows no Debian mirror. This needs Debian, after 'apt-get update'."

rm -rf "$DIR/apt" "$DIR/source"
mkdir -p "$DIR"/apt/{lists/partial,cache,empty}
cd "$DIR/apt"
echo "deb-src [signed-by=$KEYRING] $mirror sid contrib" > sources.list
private_apt update
private_apt source --download-only --tar-only nvidia-nccl

archive=nvidia-nccl_$VERSION.orig.tar.gz
if [ ! -f "$archive" ]; then
  fail "The stand-in is written for NCCL $VERSION, but Debian unstable has $(echo nvidia-nccl_*.orig.tar.*)." \
    "Its kernels read NCCL's private structs: see 'Moving to another NCCL' in docs/nccl-lab.md."
fi
echo "$SHA256  $archive" | sha256sum --check --quiet

mkdir "$DIR/source"
tar -xf "$archive" -C "$DIR/source" --strip-components=1
