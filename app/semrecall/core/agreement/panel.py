"""Fleiss' kappa and Krippendorff's alpha for the panel as a whole."""

import numpy as np

from semrecall.core.agreement.coefficients import kappa, ordinal_alpha
from semrecall.core.agreement.counts import LabelMatrix, coefficient_intervals, shared_scale
from semrecall.core.agreement.results import PanelAgreement
from semrecall.core.arrays import Ints, defined
from semrecall.core.data.votes import panel_of

_CANDIDATES_AT_ONCE = 1 << 14


def panel_agreement(matrix: LabelMatrix) -> PanelAgreement:
    panel = panel_of(matrix.raters)
    no, yes = matrix.classes[:, panel].sum(axis=1, dtype=np.int32)
    labels = no + yes
    complete = (labels == len(panel)) & (labels > 0)
    if len(panel) < 2 or not len(labels):
        return PanelAgreement(None, None, None, None, None, None, int(complete.sum()))

    # Each candidate's ordered pairs of labels, by class. Kappa ignores a common factor, so whole
    # numbers serve it, while alpha gives each label the weight 1.
    whole, pairable = np.empty((2, 2, 2, len(matrix.offsets) - 1))
    starts, partners = matrix.offsets[:-1], np.maximum(labels - 1, 1)
    for row, one in enumerate((no, yes)):
        for column, other in enumerate((no, yes)):
            pairs = one * (other - (row == column))
            whole[row, column] = np.add.reduceat(pairs * complete, starts, dtype=np.int64)
            pairable[row, column] = np.add.reduceat(pairs / partners, starts)
    graded_kappa, graded_alpha = _graded_panel(matrix, panel, labels)
    [[kappa_ci]] = coefficient_intervals(matrix.weights, whole[:, :, None], kappa)
    [[alpha_ci]] = coefficient_intervals(matrix.weights, pairable[:, :, None], ordinal_alpha)
    return PanelAgreement(
        fleiss_kappa=defined(kappa(whole.sum(axis=-1))),
        fleiss_kappa_ci95=kappa_ci,
        krippendorff_alpha=defined(ordinal_alpha(pairable.sum(axis=-1))),
        krippendorff_alpha_ci95=alpha_ci,
        graded_fleiss_kappa=graded_kappa,
        graded_alpha=graded_alpha,
        complete=int(complete.sum()),
    )


def _graded_panel(
    matrix: LabelMatrix, panel: list[int], labels: Ints
) -> tuple[float | None, float | None]:
    scale = shared_scale([matrix.raters[row] for row in panel])
    if scale is None:
        return None, None
    whole, pairable = np.zeros((2, len(scale), len(scale)))
    for at in range(0, len(labels), _CANDIDATES_AT_ONCE):
        part = slice(at, at + _CANDIDATES_AT_ONCE)
        answers, given = matrix.levels[panel, part], labels[part]
        counts = np.array([(answers == i + 1).sum(axis=0) for i in range(len(scale))], np.float64)
        for table, weight in (
            (whole, given == len(panel)),
            (pairable, (given > 1) / np.maximum(given - 1, 1)),
        ):
            weighted = counts * weight
            table += weighted @ counts.T - np.diag(weighted.sum(axis=1))
    return defined(kappa(whole)), defined(ordinal_alpha(pairable))
