"""Passes on what a run says and reports, and stores its checkpoints."""

import pickle
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

from ...modules.data.spool import ScratchFile
from ...modules.deep_learning.fit.checkpoints import facts
from ...modules.deep_learning.fit.request import Checkpoint
from ...modules.model import Version
from ...ports.postgres.bridge import Database
from ...ports.postgres.catalog import checkpoints, jobs, ownership
from ...ports.postgres.catalog.runs import ProgressFile
from ..common import Call

# Each takes a file descriptor.
_MOST_HELD = 200


class ProgressObserver:
    """The `Observer` of a call that keeps no checkpoints."""

    def __init__(self, db: Database, progress: ProgressFile) -> None:
        self._db, self.say, self.report = db, db.say, progress.report

    def save(self, checkpoint: Checkpoint) -> None:
        pass


class CheckpointWriter(ProgressObserver):
    """Stores and commits each checkpoint. `temporary` ones only let a job go on, and are gone once it is done."""

    def __init__(
        self,
        db: Database,
        name: str,
        progress: ProgressFile,
        facts: Mapping[str, Any],
        keep: int | None,
        *,
        temporary: bool = False,
    ) -> None:
        super().__init__(db, progress)
        self._name, self._facts, self._keep = name, facts, keep
        self._run: int | None = None
        self._job, self._temporary = jobs.current(db), temporary

    def resume(self, suits: Callable[[Version], bool], *, wanted: bool) -> Version | None:
        """Returns the checkpoint to go on from. `suits` tells one that has this call's arguments.

        That is the latest run's, unless the unfinished one before it alone suits, or got further on the same rows.
        A job that was interrupted goes on from its own run, whether or not that is `wanted`.
        """
        if self._job and self._job.run is not None:
            for run in checkpoints.runs(self._db, self._name):
                if run[-1]["run"] == self._job.run:
                    self._run = self._job.run
                    return checkpoints.load(self._db, run[-1])
            return None
        if not wanted:
            return None
        if not (rows := [run[-1] for run in checkpoints.runs(self._db, self._name)]):
            self.say("there is no checkpoint to resume from, so the run starts at its first step")
            return None
        self._run, latest = rows[-1]["run"], checkpoints.load(self._db, rows[-1])
        if len(rows) > 1 and suits(earlier := checkpoints.load(self._db, rows[0])):
            same = facts(earlier)["prints"] == facts(latest)["prints"]
            if rows[0]["step"] > rows[-1]["step"] if same else not suits(latest):
                self._run = rows[0]["run"]
                return earlier
        return latest

    def warn_of_restart(self) -> None:
        if self._run is None and not self._temporary and (runs := checkpoints.runs(self._db, self._name)):
            self.say(f'starting over; with the option "resume" this would go on from step {runs[-1][-1]["step"]}')

    def save(self, checkpoint: Checkpoint) -> None:
        self.store(checkpoint)
        if self._job:
            self._job.commit_checkpoint(self._db, self._run, checkpoint.step)
        else:
            self._db.commit()

    def store(self, checkpoint: Checkpoint) -> None:
        model = ownership.owned_or_new(self._db, self._name)
        self._run = checkpoints.begin(model, temporary=self._temporary) if self._run is None else self._run
        checkpoints.save(model, self._run, checkpoint, self._facts, self._keep)

    def finish(self) -> None:
        """Follows the storing of the run's version."""
        if self._run is not None:
            end = checkpoints.discard if self._temporary else checkpoints.finish
            end(ownership.owned(self._db, self._name), self._run)


class CheckpointBuffer(ProgressObserver):
    """Keeps the checkpoints of a call that cannot commit in spools, and stores those that are left when it ends.

    Each statement that writes is a subtransaction, and a transaction with more than 64 slows the whole server.
    """

    def __init__(self, call: Call, progress: ProgressFile, writer: CheckpointWriter, keep: int | None) -> None:
        super().__init__(call.db, progress)
        self._call, self._writer, self._keep = call, writer, keep
        self._scores: dict[int, float | None] = {}
        self._files: dict[int, ScratchFile] = {}

    def save(self, checkpoint: Checkpoint) -> None:
        step = checkpoint.step
        self._scores[step], self._files[step] = checkpoint.score, self._call.scratch()
        self._files[step].append(pickle.dumps(checkpoint, pickle.HIGHEST_PROTOCOL))
        for spare in checkpoints.surplus(self._scores, self._keep):
            del self._scores[spare]
            self._files.pop(spare).close()
        if len(self._files) >= _MOST_HELD:
            self.flush()

    def flush(self) -> None:
        for file in self._files.values():
            with closing(file), open(file.path, "rb") as reader:
                self._writer.store(pickle.load(reader))
        self._scores, self._files = {}, {}
