import numpy as np
import pytest

from semrecall import formats


@pytest.mark.parametrize(("rows", "name"), [(35_615, "gt.ibin"), (559_903, "gt"), (3, "gt.bin.gz")])
def test_a_big_ann_truth_is_gzip_only_if_it_is(save, rows, name):
    content = np.array([rows, 1, *range(rows)], "<i4").tobytes()
    assert len(formats.read_rankings(save(name, content)).query_ids) == rows
