"""Whose batch it is, as SQL for statements on `tallies`.

A client or command that runs the service in its own process owns the batches that it starts or
resumes. Only it queues their pairs, and nobody spends on them once it is gone. Other batches are
the servers'. An owner is known by its connections' application name, so its death shows at once.
"""

from uuid import uuid4

SERVER = "semrecall"
"""The application name of every server and every `semrecall worker`."""

ME = f"nullif(current_setting('application_name'), '{SERVER}')"
IS_MINE = f"owner IS NOT DISTINCT FROM {ME}"
IS_ATTENDED = f"""({IS_MINE} OR coalesce(owner, '{SERVER}') IN (
    SELECT application_name FROM pg_stat_get_activity(NULL)
    WHERE datid = (SELECT oid FROM pg_database WHERE datname = current_database())))"""


def new_name() -> str:
    return f"{SERVER} {uuid4().hex}"
