"""The servers that the SQL templates are written for, and the marks that tell their parts apart."""

import re
from enum import Enum
from pathlib import Path

_BLOCK_MARK = re.compile(r" *-- @(?:if (?P<negated>not )?(?P<name>\S+)|(?P<word>else|end))\s*")
_NAMES = ("greenplum", "greenplum6", "no_extension")


class Dialect(Enum):
    """A kind of server. Each value lists the names of the marks that are true of it."""

    # Early releases of Python 3.11 lose the value of a member that is an empty tuple.
    POSTGRES = ("postgres",)
    NO_EXTENSION = ("no_extension",)
    GREENPLUM = ("greenplum",)
    GREENPLUM_6 = ("greenplum", "greenplum6")

    @classmethod
    def of(cls, sharedir: Path, version: str) -> "Dialect":
        """Takes two answers of pg_config, which in Greenplum and its forks names only the PostgreSQL underneath."""
        return cls.greenplum(version) if (sharedir / "cdb_init.d").is_dir() else cls.POSTGRES

    @classmethod
    def greenplum(cls, version: str) -> "Dialect":
        return cls.GREENPLUM_6 if version.startswith("9.") else cls.GREENPLUM

    @property
    def creation(self) -> str:
        """The SQL that puts pgfit into a database."""
        if self is Dialect.GREENPLUM_6:
            return "CREATE EXTENSION IF NOT EXISTS plpython3u; CREATE EXTENSION pgfit;"
        return "CREATE EXTENSION pgfit CASCADE;"

    def select(self, template: str) -> str:
        """Returns the lines of a template that are meant for this server."""
        lines: list[str] = []
        blocks: list[bool] = []
        for line in template.splitlines(keepends=True):
            mark = _BLOCK_MARK.fullmatch(line)
            if mark is None:
                lines += [line] * all(blocks)
            elif mark["name"] in _NAMES:
                blocks.append((mark["name"] in self.value) != bool(mark["negated"]))
            elif mark["name"] or not blocks:
                raise ValueError(f"misplaced or unknown mark: {line.strip()}")
            elif mark["word"] == "else":
                blocks[-1] = not blocks[-1]
            else:
                blocks.pop()
        if blocks:
            raise ValueError("a block lacks its -- @end")
        return "".join(lines).replace(" @replicated@", " DISTRIBUTED REPLICATED" * ("greenplum" in self.value))
