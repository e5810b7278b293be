"""The copy of a revision's grades spares reading labels, and no read depends on saving it."""

import pytest

from semrecall.services.backup import back_up, restore
from semrecall.store import kept
from semrecall.store.cache.labels import read_grades
from semrecall.store.datasets import aligned_grades
from semrecall.store.postgres.database import sql
from tests.harness import eventually, queries, query

D = "/v1/datasets/d"


async def labelled_share(service):
    kept.forget()  # as in a new process
    return (await service.get(f"{D}/agreement"))["labelled_share"]


async def test_only_queries_with_gaps_are_read_again(service, monkeypatch):
    scanned = []

    async def watched(connection, judges, lists):
        scanned.append([ranked.query_id for ranked in lists])
        return await read_grades(connection, judges, lists)

    async def check(share, *scans):
        scanned.clear()
        with monkeypatch.context() as patch:
            patch.setattr(aligned_grades, "read_grades", watched)
            assert (await labelled_share(service), scanned) == (share, [*scans])

    await service.batch([query("none", []), *queries(4, 2)], strategy="on_demand")
    await check(0)
    await service.batch(queries(2, 2), dataset="other")
    await check(0.5, ["q0", "q1", "q2", "q3"])
    await check(0.5)
    await service.batch(queries(4, 2), dataset="other")
    await check(1, ["q2", "q3"])
    await service.batch(queries(5, 2), dataset="other")
    await check(1)
    await service.sql("DELETE FROM labels WHERE grade = 0")
    await check(0.75, ["q0", "q1", "q2", "q3"])


async def test_copies_go_with_their_dataset_and_with_revisions_that_no_run_has(service):
    for size in 1, 2, 3:
        await service.batch(queries(2, size))
        await labelled_share(service)
        if size == 1:
            await service.call("PUT", f"{D}/runs/r", {"run": {"q0": ["d0"]}})

    async def only_first_and_last():
        return await service.sql("SELECT revision FROM aligned_grades ORDER BY 1") == [(1,), (3,)]

    await eventually(only_first_and_last)
    await service.call("DELETE", D, purge=True)
    assert await service.rows("aligned_grades") == 0


@pytest.mark.parametrize("obstacle", ["a lock", "no writes"])
async def test_read_goes_on_when_the_copy_cannot_be_saved(service, obstacle):
    await service.batch(queries(2, 2))
    await eventually(lambda: service.rows("aligned_grades"))  # saved as the batch ends
    await service.sql("DELETE FROM aligned_grades")
    database = service.context.database
    if obstacle == "no writes":
        database.engine = database.engine.execution_options(postgresql_readonly=True)
    async with database.snapshot() as other:
        if obstacle == "a lock":
            await sql(other, "LOCK aligned_grades IN EXCLUSIVE MODE")
        assert await labelled_share(service) == 1
    assert await service.rows("aligned_grades") == 0


async def test_copy_that_is_saved_after_a_restore_brings_no_lost_label_back(
    service, monkeypatch, tmp_path
):
    await service.batch(queries(2, 2), strategy="on_demand")
    await service.batch(queries(1, 2), dataset="other")
    await back_up(service.context, tmp_path / "backup")
    await service.batch(queries(2, 2), dataset="other")
    late = []
    with monkeypatch.context() as patch:
        patch.setattr(aligned_grades, "afterwards", lambda _, write: late.append(write))
        assert await labelled_share(service) == 1
    for name in "d", "other":
        await service.call("DELETE", f"/v1/datasets/{name}", purge=True)
    await restore(service.context, tmp_path / "backup")
    async with service.context.database.transaction() as connection:
        await late[0](connection)
    assert await labelled_share(service) == 0.5
