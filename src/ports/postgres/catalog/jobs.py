"""One attempt at a job, as the coordinator that runs it sees it. Each of its commits first checks the job's row."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

from ....errors import object_not_in_prerequisite_state
from ..bridge import Database
from ..bridge.database import MOST_NOTICES


@dataclass(kw_only=True)
class Job:
    """`function` and `arguments` are what the submitted routine hands to the coordinator.

    `run` is the number of the run whose checkpoints the job has taken, and `notices` are those of earlier attempts.
    """

    number: int
    attempt: int
    function: str
    arguments: str
    run: int | None
    notices: list[str]

    @classmethod
    def begin(cls, db: Database, job: int, attempt: int) -> "Job":
        """From here on, the call commits nothing but checkpoints, so that the job takes effect once, at its end."""
        rows = db.run(
            """SELECT request.function, request.arguments, run, notices
            FROM {schema}._own_jobs own, {schema}._request({schema}._statement(own.function, own.arguments)) AS request
            WHERE pg_catalog.int8eq(job, $1) AND pg_catalog.nameeq(pg_catalog.pg_get_userbyid(owner), session_user)""",
            job,
        )
        if not rows:
            raise object_not_in_prerequisite_state(f"job {job} is no longer running")
        _jobs[db] = cls(number=job, attempt=attempt, **rows[0])
        db.atomic = True
        return _jobs[db]

    def commit_checkpoint(self, db: Database, run: int | None, step: int) -> None:
        self.run = run
        self._advance(db, step, None)
        db.commit(checkpoint=True)

    def finish(self, db: Database, result: str) -> None:
        self._advance(db, 0, result)

    def _advance(self, db: Database, step: int, result: str | None) -> None:
        template = "SELECT {schema}._advance_job($1, $2, $3::pg_catalog.int8, $4, $5, $6)"
        notices = [*self.notices, *db.notices][-MOST_NOTICES:]
        db.run(template, self.number, self.attempt, self.run, step, result, notices)


_jobs: WeakKeyDictionary[Database, Job] = WeakKeyDictionary()


def current(db: Database) -> Job | None:
    """Returns the job that a call runs. A call has a `Database` of its own."""
    return _jobs.get(db)
