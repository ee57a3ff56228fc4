from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from neurodiverse.study.datasets import ControlTask, load_dataset
from neurodiverse.study.design import Design
from neurodiverse.study.statistics import (
    analyse,
    holm,
    judge_findings,
    margin,
    mean_ranks,
    paired_p_value,
    with_convergence,
)


def test_independent_runs_get_the_ordinary_t_test(rng):
    a, b = rng.normal(size=(2, 30))
    assert paired_p_value(a - b, False) == pytest.approx(stats.ttest_rel(a, b).pvalue)
    interval = stats.ttest_1samp(a, 0).confidence_interval()
    assert margin(a, False) == pytest.approx((interval.high - interval.low) / 2)


def test_overlapping_folds_widen_the_test(rng):
    gaps = rng.normal(0.5, size=30)
    t = stats.ttest_1samp(gaps, 0).statistic / np.sqrt(1 + 30 / 9)
    assert paired_p_value(gaps, True) == pytest.approx(2 * stats.t.sf(abs(t), 29))


def test_equal_results_tie_and_a_constant_gap_does_not():
    assert paired_p_value(np.zeros(5), True) == 1
    assert paired_p_value(np.full(5, 1e-12), True) == 1
    assert paired_p_value(np.full(5, 0.25), True) == 0


def test_holm():
    np.testing.assert_allclose(holm([0.04, 0.01, 0.03, 0.005, 0.9]), [0.09, 0.04, 0.09, 0.025, 0.9])


def test_convergence_is_reaching_the_median_final_error_of_all():
    runs = pd.DataFrame(
        {
            "condition": ["All", "All", "All", "JSI"],
            "curve": [[9, 2, 1], [9, 5, 2], [9, 5, 3], [0]],
            "spent": [[150, 300, 450]] * 3 + [[30_150]],
        }
    )
    measured = with_convergence(runs, Design.of(generations=2))
    assert measured["converged"].tolist() == [True, True, False, True]
    assert measured["generations"].tolist() == [1, 2, 2, 0]
    assert measured["evaluations"].tolist() == [300, 450, 450, 30_150]
    assert with_convergence(runs, Design.of(max_evaluations=40_000))["evaluations"][2] == 40_000


def test_a_lucky_episode_is_not_convergence():
    curves = [[-9, -2, -5, -5], [-9, -9, -9, -4]]
    runs = pd.DataFrame({"condition": ["All", "JSI"], "curve": curves, "spent": [range(4)] * 2})
    measured = with_convergence(runs, Design.of(generations=3), is_noisy=True)
    assert measured[["converged", "generations"]].to_numpy().tolist() == [[True, 2], [False, 3]]


def test_a_users_condition_meets_every_other_and_more_reward_is_better():
    runs = pd.DataFrame(
        {"condition": name, "run": run, "test_reward": reward + run, "curve": [1], "spent": [1]}
        for name, reward in (("All", 5.0), ("mine", 9.0), ("yours", 1.0))
        for run in range(3)
    ).assign(dataset="task", test_accuracy=np.nan)
    tests = analyse(runs, ControlTask("task", "", None, ""), Design.of()).tests
    assert tests[["first", "second", "difference", "better"]][:3].to_numpy().tolist() == [
        ["mine", "All", 4, "mine"],
        ["yours", "All", -4, "All"],
        ["yours", "mine", -8, "mine"],
    ]


@pytest.mark.parametrize(
    ("jsi", "verdict", "evidence"),
    [(0.1, "held", "1 won"), (0.2, "not found", "1 tied"), (0.3, "not found", "1 lost")],
)
def test_a_finding_is_judged_either_way(jsi, verdict, evidence):
    runs = pd.DataFrame(
        {"condition": name, "run": run, "test_mse": error + 0.01 * run, "curve": [1], "spent": [1]}
        for name, error in (("JSI", jsi), ("DSI", 0.2))
        for run in range(5)
    ).assign(dataset="xor", test_accuracy=1.0)
    [finding] = judge_findings({"xor": analyse(runs, load_dataset("xor"), Design.of())})
    assert finding[:3] == ("JSI beats DSI", "xor", verdict)
    assert evidence in finding[3]


def test_mean_ranks_share_ties_and_prefer_high_rewards():
    def analysis(is_control, measure, results, evaluations):
        summary = pd.DataFrame({measure: results, "evaluations": evaluations}, ["a", "b", "c"])
        return SimpleNamespace(is_control=is_control, summary=summary)

    table = analysis(False, "test_mse", [1e-9, 0, 0.5], [30, 10, 20])
    control = analysis(True, "test_reward", [5, -1, 9], [1, 2, 3])
    ranks = mean_ranks([table, control])
    assert ranks.to_numpy().T.tolist() == [[1.75, 2.25, 2], [2, 1.5, 2.5]]
