"""Ground truth in .ivecs: on each row its length, then that many ids."""

import numpy as np

from semrecall.formats.io.files import InputFile
from semrecall.formats.io.table import Table
from semrecall.formats.matrix import to_table


def rankings(file: InputFile) -> Table:
    data = file.read_bytes()
    depth = int.from_bytes(data[:4], "little", signed=True)
    if depth < 1 or len(data) % (4 * depth + 4):
        raise file.error(f"its {len(data)} bytes are not whole rows of {depth} ids")
    rows = np.frombuffer(data, "<i4").reshape(-1, depth + 1)
    if (uneven := np.flatnonzero(rows[:, 0] != depth)).size:
        cause = f"its length is {rows[uneven[0], 0]}, but the first row's is {depth}"
        raise file.error(cause, f"row {uneven[0] + 1}")
    return to_table(file, rows[:, 1:])
