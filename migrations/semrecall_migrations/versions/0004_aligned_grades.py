"""Judges' grades in the order of a revision's candidates."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    _add_aligned_grades()


def _add_aligned_grades() -> None:
    op.create_table(
        "aligned_grades",
        sa.Column("dataset_id", sa.BigInteger(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("judge_id", sa.BigInteger(), nullable=False),
        sa.Column("cutoff", sa.Double()),
        sa.Column("stamp", sa.Uuid(), nullable=False),
        sa.Column("rewritten", sa.Uuid(), nullable=False),
        sa.Column("grades", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["dataset_id"], ["datasets.id"], "aligned_grades_dataset_id_fkey", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("dataset_id", "revision", "judge_id", name="aligned_grades_pkey"),
    )
    op.add_column(
        "label_stamps",
        sa.Column("rewritten", sa.Uuid(), server_default=sa.func.gen_random_uuid(), nullable=False),
    )
    op.execute(
        """CREATE FUNCTION stamp_rewritten() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN
               UPDATE label_stamps SET rewritten = DEFAULT
               WHERE judge_id IN (SELECT judge_id FROM changed);
               RETURN NULL; END'"""
    )
    for event in "update", "delete":
        # Triggers fire by name, so this follows the one that locks the stamps in order.
        op.execute(
            f"""CREATE TRIGGER stamp_{event}_rewritten AFTER {event} ON labels
                REFERENCING OLD TABLE AS changed EXECUTE FUNCTION stamp_rewritten()"""
        )


def downgrade() -> None:
    op.execute("DROP FUNCTION stamp_rewritten CASCADE")
    op.drop_column("label_stamps", "rewritten")
    op.drop_table("aligned_grades")
