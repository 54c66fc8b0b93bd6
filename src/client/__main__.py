"""The `pgfit` command, for a caller that knows only the interpreter's path."""

from .cli import main

raise SystemExit(main())
