"""Cross-validation by writer, the source's operating point, and the other measures."""

import time
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.metrics import roc_auc_score, roc_curve

from benchmarks.verification.pairs import FORGERIES, Fold, Trainer, draw_pairs

SOURCE_BEST = (0.006, 0.967)  # FPR and TPR, on random forgeries of its own private data


def cross_validate(train: Trainer, folds: Iterable[Fold], seed: int) -> pd.DataFrame:
    """Train on each fold, and return a row for each test pair. Every model gets the same pairs."""
    tested = []
    for number, fold in enumerate(folds):
        for_training, for_pairs = np.random.default_rng([seed, number]).spawn(2)
        start = time.perf_counter()
        verifier = train(fold.training, fold.validation, for_training)
        seconds = time.perf_counter() - start
        for kind in FORGERIES:
            pairs = draw_pairs(fold.validation, for_pairs, [kind])
            *_, threshold = operating_point(pairs.is_match, verifier.score(fold.validation, pairs))
            pairs = draw_pairs(fold.test, for_pairs, [kind])
            scores = verifier.score(fold.test, pairs)
            columns = {
                "fold": number,
                "forgeries": kind,
                "is_match": pairs.is_match,
                "score": scores,
                "is_accepted": scores >= threshold,
                "parameters": verifier.n_parameters,
                "fit_seconds": round(seconds, 3),
            }
            tested.append(pd.DataFrame(columns))
    return pd.concat(tested, ignore_index=True)


def operating_point(is_match: ArrayLike, scores: ArrayLike) -> tuple[float, float, float]:
    """Return the FPR, TPR and threshold of the ROC point nearest to (FPR 0, TPR 1)."""
    # A point in the middle of a straight stretch can be the nearest.
    fpr, tpr, thresholds = roc_curve(is_match, scores, drop_intermediate=False)
    nearest = np.argmin(np.hypot(fpr, 1 - tpr))
    return fpr[nearest], tpr[nearest], thresholds[nearest]


def equal_error_rate(is_match: ArrayLike, scores: ArrayLike) -> float:
    """Return the FPR at which the ROC curve crosses FPR = 1 - TPR."""
    fpr, tpr, _ = roc_curve(is_match, scores)
    return float(np.interp(1, fpr + tpr, fpr))


def tpr_within(is_match: ArrayLike, scores: ArrayLike, max_fpr: float) -> float:
    """Return the highest TPR of any threshold whose FPR is at most `max_fpr`."""
    fpr, tpr, _ = roc_curve(is_match, scores, drop_intermediate=False)
    return float(tpr[fpr <= max_fpr].max())


def measures(tested: pd.DataFrame) -> dict[str, float]:
    """Measure the rows of `cross_validate` for one kind of forgery, with the folds pooled."""
    fpr, tpr, _ = operating_point(tested.is_match, tested.score)
    return {
        "tpr": tpr,
        "fpr": fpr,
        "eer": equal_error_rate(tested.is_match, tested.score),
        "auc": roc_auc_score(tested.is_match, tested.score),
        "tpr_at_source_fpr": tpr_within(tested.is_match, tested.score, SOURCE_BEST[0]),
        "tpr_at_validation_threshold": tested.is_accepted[tested.is_match].mean(),
        "fpr_at_validation_threshold": tested.is_accepted[~tested.is_match].mean(),
        "parameters": tested.parameters.max(),
        # The median leaves out the compiling in the first fold.
        "fit_seconds": tested.groupby("fold").fit_seconds.first().median(),
    }
