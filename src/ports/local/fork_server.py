"""A fork server: imports a module once, and runs its `main` in a copy of itself for each request of the keeper.

The copies start at once and share the imported code's memory. It never runs a call, so they inherit nobody's data.
"""

import contextlib
import gc
import os
import pickle
import socket
import struct
import sys
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from . import children

# Otherwise a title overwrites the environment that /proc shows.
os.environ["SPT_NOENV"] = "1"

from setproctitle import setproctitle


def serve(module: str, link: socket.socket, *, forks: bool) -> None:
    """Unless it `forks`, this process itself becomes the one that the first request asks for."""
    # When memory runs out, the kernel should end one of these processes. Ending a backend restarts the cluster.
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    installed = None
    while (received := socket.recv_fds(link, 1 << 16, 2))[0]:
        request, descriptors = pickle.loads(received[0]), received[1]
        if not forks:
            _announce(link, os.getpid())
            _become(request, link, *descriptors)
        if installed is None:
            setproctitle(f"pgfit fork server of {module.rpartition('.')[2]}s")
            installed = _preload(module, request["kind"])
        elif installed != _modified(installed):
            return
        # The second fork makes the new process the keeper's child, so that it does not depend on this one.
        if not (middle := os.fork()):
            if not (pid := os.fork()):
                os.setsid()
                _become(request, link, *descriptors)
            _announce(link, pid)
            os._exit(0)
        if os.waitpid(middle, 0)[1]:
            os._exit(1)
        for descriptor in descriptors:
            os.close(descriptor)


def _announce(link: socket.socket, pid: int) -> None:
    with contextlib.suppress(OSError):
        link.send(struct.pack("i", pid))


def _preload(module: str, kind: dict[str, Any]) -> dict[str, int]:
    """Imports the module, and returns the times of the files and folders that an upgrade would change."""
    _deprioritize(kind)
    log = os.dup(2)
    with open(os.devnull, "wb") as sink:
        os.dup2(sink.fileno(), 2)
    # What fails here fails again in the copy, whose client reports it.
    with contextlib.suppress(Exception):
        import_module(module).preload()
    os.dup2(log, 2)
    os.close(log)
    # A collection writes to every object that it visits, and so would copy all their pages.
    gc.freeze()
    files = [own.__file__ for name, own in sys.modules.items() if name.startswith("pgfit")]
    return _modified(dict.fromkeys([*sys.path, *filter(None, files)], 0))


def _modified(paths: dict[str, int]) -> dict[str, int]:
    times = dict.fromkeys(paths, 0)
    for path in paths:
        with contextlib.suppress(OSError):
            times[path] = os.stat(path).st_mtime_ns
    return times


def _deprioritize(kind: dict[str, Any]) -> None:
    """Gives this process a lower priority than the database's own, and the cores that all workers share."""
    if not (niceness := kind["niceness"]):
        return
    with contextlib.suppress(OSError):
        if kind["cores"]:
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-kind["cores"] :])
        os.setpriority(os.PRIO_PROCESS, 0, niceness)
        # Where Linux groups processes by session, a priority counts only within its group, and every backend is one.
        Path("/proc/self/autogroup").write_text(str(niceness))


def _become(request: dict[str, Any], link: socket.socket, descriptor: int, errors: int) -> NoReturn:
    link.close()
    os.dup2(errors, 2)
    os.close(errors)
    os.set_inheritable(descriptor, False)
    module, children.backend = request["kind"]["module"], request["backend"]
    setproctitle(f"pgfit {module.rpartition('.')[2]} for {children.backend}")
    _deprioritize(request["kind"])
    import_module(module).main(descriptor, *request["arguments"])
    sys.exit()


if __name__ == "__main__":
    children.keeper = socket.socket(fileno=int(sys.argv[4]))
    children.keeper.set_inheritable(False)
    serve(sys.argv[1], socket.socket(fileno=int(sys.argv[3])), forks=sys.argv[2] == "fork")
    # Shutting TensorFlow down in order takes a second and achieves nothing.
    os._exit(0)
