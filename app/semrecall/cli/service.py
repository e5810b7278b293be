"""A command's use of the service, and how to go on with a batch that it leaves unfinished."""

import logging
import os
import shlex
import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated
from uuid import UUID

import typer

from semrecall.cli import options as o
from semrecall.cli.output import Exit, say
from semrecall.core.errors import InvalidInputError

if TYPE_CHECKING:
    from semrecall.client.blocking import Client
    from semrecall.config import Config
    from semrecall.schemas.batches import Batch
    from semrecall.settings import Settings


@dataclass
class Service:
    heading = "Server, database and judges"
    url: Annotated[
        o.Text,
        o.option(
            "URL",
            "Use the semrecall server at this address, with its judges and the key in "
            "SEMRECALL_API_KEY. With '', use none.  [default: SEMRECALL_URL; without it, no server "
            "is needed]",
        ),
    ]
    data_dir: o.DataDir
    config: o.ConfigFile
    judge: o.Texts = field(default=None, init=False)

    @contextmanager
    def client(self, no_wait: bool = False) -> Iterator["Client"]:
        from semrecall.client.blocking import Client
        from semrecall.client.display import Display

        client = Client(
            self.url, config=self.config, judges=self.judge, data_dir=self.data_dir, progress=True
        )
        if no_wait and not client.url:
            raise InvalidInputError(
                "--no-wait needs a server to go on judging after this command exits. Give --url"
            )
        # A job runner stops a step with SIGTERM.
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        # A command prints a pause's reason with its result.
        pauses = logging.getLogger("semrecall.client.batches")
        pauses.disabled, Display.interface = True, "cli"
        try:
            yield client
        except typer.Exit:
            raise
        except BaseException as error:
            if client.unfinished:
                self._left_open(client.unfinished, on_server=bool(client.url))
            if isinstance(error, KeyboardInterrupt):
                raise typer.Exit(Exit.INTERRUPTED) from None
            raise
        finally:
            pauses.disabled, Display.interface = False, "python"
            try:
                client.close()
            except KeyboardInterrupt:
                os._exit(Exit.INTERRUPTED)
            signal.signal(signal.SIGTERM, before)

    def finish(self, batch: "Batch | None", printed: bool = False) -> None:
        """Exits unless the batch is done, or on its way at a server."""
        if batch is None or batch.status == "done":
            return
        from semrecall.core.wording import counted, dollars
        from semrecall.render.batches import status_of

        ids = getattr(batch, "ids", [batch.id])
        if not batch.at_rest:
            self._left_open(ids, on_server=True)
            return
        codes = {judge.pause_code for judge in batch.judges.values()}
        fixes = {
            "cost_cap": "--max-cost-usd DOLLARS",
            "call_cap": "--max-calls N",
            "model_changed": "--accept-model",
        }
        resume = " ".join([self._command("resume", ids), *(fixes[c] for c in fixes if c in codes)])
        failures = batch.failures or ()
        if failures and not printed:
            say(f"Failed labels: {batch.labels.failed:,}")
            say(*(f"  {it.labels:,} from {it.judge}, {it.error}: {it.detail}" for it in failures))
        if batch.status == "paused":
            if rest := batch.to_finish:
                say(
                    f"At the rate so far, the {counted(batch.labels.pending, 'pending label')} "
                    f"should cost {dollars(rest)}, or {dollars(batch.committed_usd + rest)} in all."
                    + " Set the cap above that." * ("cost_cap" in codes)
                    + " Later rounds may cost several times as much." * batch.in_rounds
                )
            say(f"The batch is {status_of(batch)}. To go on: {resume}")
        elif any(it.retry_helps for it in failures):
            say(f"To retry only the failed labels: {resume}")
        elif failures:
            say("Asking the same judges again would not help.")
        raise typer.Exit(Exit.PARTIAL if batch.status == "partial" else Exit.STOPPED)

    def _left_open(self, ids: Iterable[UUID], on_server: bool) -> None:
        if on_server:
            say(
                "The server goes on judging.",
                f"To follow it: {self._command('batches', ids)} --wait",
                f"To stop it:   {self._command('cancel', ids)}",
            )
        else:
            say(
                "Waiting for the calls under way, to store their answers. Press Ctrl-C again to "
                "quit at once and lose them.",
                f"To go on, run this again, or: {self._command('resume', ids)}",
            )

    def _command(self, name: str, ids: Iterable[UUID]) -> str:
        options: list[tuple[str, object]] = [("--url", self.url), ("--data-dir", self.data_dir)]
        if name == "resume" and not (self.url or os.environ.get("SEMRECALL_URL")):
            options += [("--config", self.config), *(("--judge", j) for j in self.judge or ())]
        words = (word for option in options if option[1] is not None for word in option)
        return shlex.join(map(str, ["semrecall", name, *ids, *words]))


def say_no_server_is_used(instead: str) -> None:
    if os.environ.get("SEMRECALL_URL"):
        say(f"This command does not use the server at SEMRECALL_URL. It {instead}.")


@dataclass
class ServiceWithJudges(Service):
    judge: o.Judges = None


@dataclass
class InProcess:
    """For the commands that cannot use a server."""

    heading = Service.heading
    data_dir: o.DataDir
    config: o.ConfigFile
    judge: o.Judges

    def load(self) -> "tuple[Settings, Config]":
        from semrecall.config import load_config
        from semrecall.settings import Settings

        settings = Settings.load(config=self.config, data_dir=self.data_dir)
        return settings, load_config(settings.config, self.judge)
