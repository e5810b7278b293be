"""Brings the tables up to date."""

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, text
from sqlalchemy.exc import DBAPIError

from semrecall.core.errors import SetupError

VERSION_TABLE = "semrecall_version"


def migrate(connection: Connection, revision: str = "head") -> None:
    """Apply what is missing, in the caller's transaction. Processes take turns."""
    try:
        command.upgrade(_take_turn(connection), revision)
    except CommandError as error:
        raise SetupError(f"a newer semrecall wrote this data; upgrade to it ({error})") from None
    except DBAPIError as error:
        raise SetupError(
            f"cannot create semrecall's tables: {error.orig}. "
            f"It needs a database of its own, in which its user may create tables"
        ) from None


def rebuild(connection: Connection, revision: str) -> None:
    """Drop every table, and create them empty as they were at that revision."""
    command.downgrade(_take_turn(connection), "base")
    migrate(connection, revision)


def _take_turn(connection: Connection) -> Config:
    connection.execute(text("SELECT pg_advisory_xact_lock(hashtext('semrecall migrations'))"))
    config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    config.set_main_option("script_location", "semrecall_migrations:")
    return config
