"""Runs a command and outlives it and all its descendants. It is started by path, on the standard library alone.

Where the postmaster is process 1, as in a container, it adopts orphans, and restarts the cluster when one dies by a
signal. The keeper adopts them first, ends them when its standard input closes or the command exits, and itself exits
with 0.
"""

import contextlib
import ctypes
import os
import select
import signal
import sys

_PR_SET_CHILD_SUBREAPER = 36


def _children() -> list[int]:
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
            if stat.read().rpartition(b")")[2].split()[1:2] == [b"%d" % os.getpid()]:
                found.append(int(pid))
    return found


def _end_descendants() -> None:
    # A dead child's own children become ours, so this reaches every generation.
    while children := _children():
        for pid in children:
            os.kill(pid, signal.SIGKILL)
        for pid in children:
            os.waitpid(pid, 0)


def main(command: list[str]) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signalled, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    no_input = (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)
    child = os.posix_spawn(command[0], command, os.environ, file_actions=[no_input])
    # The command's last argument is its end of the socket. A copy here would hide its death from the backend.
    os.close(int(command[-1]))
    while sys.stdin not in select.select([sys.stdin, signalled], [], [])[0]:
        if set(os.read(signalled, 256)) != {signal.SIGCHLD} or os.waitpid(child, os.WNOHANG)[0]:
            break
    _end_descendants()


if __name__ == "__main__":
    main(sys.argv[1:])
