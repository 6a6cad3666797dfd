"""An ordinary account, which exists only inside one lab host."""

import shlex
import sys
from pathlib import Path

from .cluster import ROOT
from .playbook import ANSIBLE

UID = 4321


def add_user(lab, name):
    """`ops` logs in with the lab's key, owns the host's home, and may use sudo."""
    home = lab.folder / name
    lab.folder.chmod(0o755)
    etc = {
        "passwd": f"{Path('/etc/passwd').read_text()}ops:*:{UID}:{UID}::{home}:/bin/sh\n",
        "sudoers": "Defaults !fqdn, !pam_acct_mgmt, !pam_session\nroot,ops ALL=(ALL) NOPASSWD: ALL\n",
    }
    for file, text in etc.items():
        (home / file).write_text(text)
        lab.hosts[name].run(f"chmod 444 {home}/{file}; mount --bind {home}/{file} /etc/{file}")
    lab.hosts[name].run(f"chown {UID} {home}\n{_opening_the_way()}")


def _opening_the_way():
    """The interpreter or the clone may lie in a private home. The host gets a view of that with nothing else in it."""
    ansibles_python = (ANSIBLE / "python").resolve().parents[1]
    needed = sorted({*ROOT.glob("[a-z]*"), Path(sys.base_prefix), Path(sys.prefix), ansibles_python})
    closed = {path: [each for each in path.parents if not each.stat().st_mode & 1] for path in needed}
    hidden = [path for path in needed if closed[path]]
    covers = {shlex.quote(str(folders[-1])) for folders in closed.values() if folders}
    return "\n".join(
        [_bind(path, Path(f"/run/kept{path}"), folder=path.is_dir()) for path in hidden]
        + [f"mount -t tmpfs -o mode=755 none {folder}" for folder in covers]
        + [_bind(Path(f"/run/kept{path}"), path, folder=path.is_dir()) for path in hidden]
    )


def _bind(source, target, *, folder):
    source, parent, target = (shlex.quote(str(path)) for path in (source, target.parent, target))
    return f"mkdir -p {parent}; {'mkdir -p' if folder else 'touch'} {target}; mount --bind {source} {target}"
