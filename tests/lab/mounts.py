"""Mount over a folder of a lab host, wherever the clone and its interpreters lie."""

import shlex
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
_NEEDED = sorted({ROOT, Path(sys.prefix), Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve()})


def covering(folder, mount, *, stash):
    """A script that runs `mount`, and then brings back what the tests need from below `folder`."""
    hidden = [path for path in _NEEDED if path.is_relative_to(folder)]
    outermost = [path for path in hidden if not any(other in path.parents for other in hidden)]
    aside = {path: Path(stash, "kept", *path.parts[1:]) for path in outermost}
    return "\n".join(
        [
            *(_bind(path, kept) for path, kept in aside.items()),
            mount,
            *(_bind(kept, path) for path, kept in aside.items()),
            "",
        ]
    )


def _bind(source, target):
    source, target = shlex.quote(str(source)), shlex.quote(str(target))
    return f"mkdir -p {target}; mount --bind {source} {target}"
