"""A Ray cluster of real processes on the loopback interface."""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from .sql import wait_until

# Even with the dashboard and usage statistics off, a head's API server asks the clouds' metadata addresses where it
# is, and reports that the statistics are off. Nothing here needs that server.
_RAY = """
import sys
from ray._private import ray_constants
from ray._private.node import Node
from ray.scripts.scripts import main
assert Node.start_api_server
Node.start_api_server = lambda *arguments, **named: None
ray_constants.ENABLE_RAY_CLUSTER = "--head" not in sys.argv
main()
"""
# Ray would replace 127.0.0.1 with the machine's outward address.
_HEAD = "127.0.0.2"
# The nodes and the database server all get this environment.
PRIVATE = {
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    # The head forks a process for each client, and gRPC's handlers for a fork can abort it on a busy machine.
    "GRPC_ENABLE_FORK_SUPPORT": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Otherwise Ray finds its own address by routing a socket towards a public name server. Only the command
    # that joins a node needs the opposite, which `_RAY` gives it.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Node:
    def __init__(self, python, log, *arguments):
        fixed = ["--block", "--disable-usage-stats", "--object-store-memory=100000000"]
        ports = ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
        self.log = log
        with log.open("w") as output:
            self.process = psutil.Popen(
                [python, "-c", _RAY, "start", *fixed, *ports, *arguments],
                env=os.environ | PRIVATE | {"PYTHONUNBUFFERED": "1"},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )

    def wait(self):
        wait_until(lambda: "Ray runtime started" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        return self

    def actors(self):
        found = []
        for process in self._processes():
            with contextlib.suppress(psutil.Error):
                if process.status() != psutil.STATUS_ZOMBIE and "ray::Segment" in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def kill(self):
        for process in self._processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()

    def _processes(self):
        return [self.process, *self.process.children(recursive=True)] if self.process.poll() is None else []


class RayCluster:
    """`address` is the head's own, and `client_address` that of its Ray Client server."""

    def __init__(self, python=sys.executable):
        # Ray's sockets lie under this folder, so its path must be short.
        self._python, self._folder = python, Path(tempfile.mkdtemp(prefix="ray", dir="/tmp"))
        self._port, self._client_port = free_port(), free_port()
        self.address, self.client_address = f"{_HEAD}:{self._port}", f"ray://{_HEAD}:{self._client_port}"
        self.nodes = []

    def add(self, *resources):
        head = [
            "--head",
            f"--port={self._port}",
            f"--ray-client-server-port={self._client_port}",
            "--include-dashboard=false",
            "--no-monitor",
            f"--temp-dir={self._folder}",
            '--system-config={"health_check_period_ms": 1000}',
        ]
        role = [f"--address={self.address}"] if self.nodes else head
        role.append(f"--node-ip-address=127.0.0.{2 + len(self.nodes)}")
        self.nodes.append(Node(self._python, self._folder / f"node_{len(self.nodes)}.log", *role, *resources))
        return self.nodes[-1].wait()

    def actors(self):
        return [actor for node in self.nodes for actor in node.actors()]

    def close(self):
        for node in reversed(self.nodes):
            node.kill()
        shutil.rmtree(self._folder, ignore_errors=True)
