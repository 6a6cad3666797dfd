#!/bin/bash
# fetch.sh DIR SUITE: unpacks the Slurm of a Debian suite in DIR, with the newer libraries that it needs. It installs nothing.
set -euo pipefail

DIR=${1:?usage: fetch.sh DIR SUITE}
SUITE=${2:?usage: fetch.sh DIR SUITE}

. "$(dirname "$0")/../standin/private_apt.sh"
rm -rf "$DIR"
start_private_apt deb main "$SUITE"
# With an empty list of installed packages, apt takes every dependency from the suite.
private_apt -o Dir::State::status=/dev/null install --yes --download-only --no-install-recommends slurm-client slurmctld slurmd
for package in cache/archives/{lib,slurm,zlib}*.deb; do
  dpkg --extract "$package" "$DIR"
done
cd "$DIR"
rm -r apt

# The programs name their own loader and libraries, because a variable for that would reach the jobs too.
libraries=$(echo "$DIR"/usr/lib/*-linux-gnu)
mkdir bin
for program in usr/bin/s* usr/sbin/slurm*; do
  name=$(basename "$program" -wlm)
  if loader=$(patchelf --print-interpreter "$program" 2> /dev/null); then
    cp "$program" "bin/$name"
    patchelf --set-interpreter "$libraries/$(basename "$loader")" "bin/$name"
    patchelf --force-rpath --set-rpath "$libraries/slurm-wlm:$libraries" "bin/$name"
  fi
done
ln -s "$libraries/slurm-wlm" plugins
for plugin in plugins/*.so; do
  patchelf --remove-rpath "$plugin"
done
bin/slurmctld -V > version
