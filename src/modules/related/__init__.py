"""Features from related tables: how they are described, proposed and chosen. The ports turn them into SQL."""

from .description import DAY, Aggregate, Future, Join, Path, Related

__all__ = ["DAY", "Aggregate", "Future", "Join", "Path", "Related"]
