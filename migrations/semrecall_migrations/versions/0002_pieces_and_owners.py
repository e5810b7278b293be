"""Long passages in pieces, whose batch it is, and what a judge's calls really cost."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.add_column(
        "labels",
        sa.Column("first_piece_only", sa.Boolean(), server_default="false", nullable=False),
    )
    op.execute("UPDATE labels SET first_piece_only = true WHERE truncated")
    op.create_index(
        "labels_first_piece_only_idx",
        "labels",
        ["judge_id", "query_hash"],
        postgresql_where=sa.text("first_piece_only"),
    )
    op.create_table(
        "piece_labels",
        sa.Column("judge_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("query_hash", sa.LargeBinary(), nullable=False),
        sa.Column("passage_hash", sa.LargeBinary(), nullable=False),
        sa.Column("piece_hash", sa.LargeBinary(), nullable=False),
        sa.Column("grade", sa.SmallInteger(), nullable=False),
        sa.Column("truncated", sa.Boolean(), nullable=False),
        sa.Column("imported", sa.Boolean(), server_default="false", nullable=False),
        sa.Column("input_tokens", sa.Integer(), nullable=False),
        sa.Column("output_tokens", sa.Integer(), nullable=False),
        sa.Column("score", sa.Double()),
        sa.Column("cost_usd", sa.Double()),
        sa.Column("created_at", _TIME, server_default=sa.text("now()"), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.PrimaryKeyConstraint(
            "judge_id",
            "query_hash",
            "passage_hash",
            "piece_hash",
            "model",
            name="piece_labels_pkey",
        ),
    )
    # Statistics keep samples of a column, which a purge would not reach.
    op.execute("ALTER TABLE piece_labels ALTER reason SET STATISTICS 0")

    op.add_column(
        "judges", sa.Column("overrun_usd", sa.Double(), server_default="0", nullable=False)
    )
    op.add_column("lanes", sa.Column("held_to", sa.Double()))
    op.add_column("lanes", sa.Column("owner", sa.Text()))
    op.add_column("tallies", sa.Column("owner", sa.Text()))
    op.add_column("tallies", sa.Column("resumed_at", _TIME))
    op.add_column(
        "tallies", sa.Column("priced", sa.Boolean(), server_default="true", nullable=False)
    )
    op.execute(
        "UPDATE tallies SET priced = false WHERE committed_calls > 0 OR pause->>'code' = 'call_cap'"
    )


def downgrade() -> None:
    op.execute("DROP TABLE piece_labels")
    op.execute("ALTER TABLE labels DROP first_piece_only")
    op.execute("ALTER TABLE judges DROP overrun_usd")
    op.execute("ALTER TABLE lanes DROP held_to, DROP owner")
    op.execute("ALTER TABLE tallies DROP owner, DROP resumed_at, DROP priced")
