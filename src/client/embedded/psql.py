"""psql on the embedded server."""

import os
from collections.abc import Sequence

from .cluster import DATABASE, PORT, SUPERUSER, Cluster


def invocation(cluster: Cluster, arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Returns a command and its environment. The address is in the environment, so that -U and -d can override it."""
    environment = {name: value for name, value in os.environ.items() if name not in ("PGHOSTADDR", "PGSERVICE")}
    environment.update(PGHOST=str(cluster.socket_directory), PGPORT=str(PORT), PGUSER=SUPERUSER, PGDATABASE=DATABASE)
    return [str(cluster.bindir / "psql"), *arguments], environment
