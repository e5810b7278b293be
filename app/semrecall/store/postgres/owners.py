"""Whose batch it is, as SQL for statements on `tallies` and `lanes`.

A client or command that runs the service in its own process owns the batches that it starts or
resumes, and only its worker spends on them. Other batches belong to the servers, all together. An
owner is known by its connections' application name, so its death shows at once.
"""

from uuid import uuid4

SERVER = "semrecall"
"""The application name of every server and every `semrecall worker`."""

ME = f"nullif(current_setting('application_name'), '{SERVER}')"
IS_MINE = f"owner IS NOT DISTINCT FROM {ME}"
IS_ABANDONED = """(owner IS NOT NULL AND owner NOT IN (
    SELECT application_name FROM pg_stat_get_activity(NULL) WHERE application_name IS NOT NULL))"""


def new_name() -> str:
    return f"{SERVER} {uuid4().hex}"
