"""The handwriting benchmark, on generated trajectories."""

import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import neurodiverse as nd
from benchmarks.verification import models, networks
from benchmarks.verification.__main__ import main
from benchmarks.verification.evaluation import (
    cross_validate,
    equal_error_rate,
    measures,
    operating_point,
    tpr_within,
)
from benchmarks.verification.features import pair_features
from benchmarks.verification.pairs import Pairs, Verifier, draw_pairs, writer_folds
from benchmarks.verification.trajectories import (
    BUTTON,
    PRESSURE,
    TIME,
    X,
    count_strokes,
    read_recording,
    read_trajectories,
    resample,
)

GOOD = "3\n0 5 100 0 900 500 10\n10 5 110 1 900 500 20\n30 5 120 1 900 500 40\n"


def handwriting(writer, is_forged, rng):
    """Return the rows of a file. A forger writes the same curves slowly and shakily."""
    n_points = rng.integers(50, 56) * (1 + is_forged)
    waves = np.random.default_rng(writer).uniform(3, 20, (3, 1))
    curves = 1000 + 500 * np.sin(waves * np.linspace(0, 1, n_points))
    x, y, pressure = curves + rng.normal(0, 60 if is_forged else 5, curves.shape)
    step = np.arange(n_points)
    angles = np.full((2, n_points), 500)
    return np.column_stack([x, y, 10 * step, step % 30 > 0, *angles, pressure])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("pens"), np.random.default_rng(0)
    for writer in range(1, 11):
        for number in (1, 2, 3, 20, 21, 40):
            rows = handwriting(writer, number > 20, rng)
            path = folder / f"U{writer}S{number}.TXT"
            np.savetxt(path, rows, "%d", header=str(len(rows)), comments="")
    return folder


@pytest.fixture(scope="module")
def trajectories(folder):
    return read_trajectories(folder)


@pytest.fixture(scope="module")
def folds(trajectories):
    return writer_folds(trajectories, np.random.default_rng(0))


def read_text(tmp_path, text):
    (path := tmp_path / "U1S1.TXT").write_bytes(text.encode())
    return read_recording(path)


def test_names_tell_the_writer_and_the_forgeries(trajectories):
    assert trajectories.points.shape == (60, 7, 300)
    assert trajectories.writer.tolist() == np.repeat(range(1, 11), 6).tolist()
    assert trajectories.is_genuine.tolist() == 10 * [True, True, True, True, False, False]
    assert trajectories.n_strokes[:6].tolist() == [2, 2, 2, 2, 4, 4]


@pytest.mark.parametrize("form", ["gztar", "zip"])
def test_an_archive_reads_like_its_folder(folder, trajectories, tmp_path, form):
    shutil.make_archive(tmp_path / "pens", form, folder.parent, folder.name)
    for source in (tmp_path, *tmp_path.iterdir()):
        np.testing.assert_equal(read_trajectories(source), trajectories)


@pytest.mark.parametrize(
    "text", ["\ufeff" + GOOD, GOOD.replace("\n", " \r\n\r\n"), GOOD.replace(" ", "\t").strip()]
)
def test_spacing_makes_no_difference(tmp_path, text):
    np.testing.assert_equal(read_text(tmp_path, text), read_text(tmp_path, GOOD))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: expected 1"),
        (GOOD[2:], "line 1: expected 1"),
        ("4" + GOOD[1:], "line 1: says 4 points, but has 3"),
        ("1\n0 0 0 0 0 0 0", "line 1: a trajectory needs at least 2"),
        (GOOD.replace(" 900 500 20", ""), "line 3: expected 7"),
        (GOOD.replace("\n30", "\n\nnan"), "line 5: expected 7"),
    ],
)
def test_a_malformed_file_is_reported_by_name_and_line(tmp_path, text, message):
    with pytest.raises(ValueError, match=rf"U1S1\.TXT, {message}"):
        read_text(tmp_path, text)


def test_faults_in_an_archive_name_the_archive(tmp_path):
    (tmp_path / "U1S1.TXT").write_text(GOOD + "end")
    shutil.make_archive(tmp_path / "pens", "gztar", tmp_path, "U1S1.TXT")
    archive = tmp_path / "pens.tar.gz"
    with pytest.raises(ValueError, match=r"pens\.tar\.gz.U1S1\.TXT, line 5"):
        read_trajectories(archive)
    archive.write_bytes(archive.read_bytes()[:60])
    with pytest.raises(ValueError, match=r"pens\.tar\.gz cannot be unpacked"):
        read_trajectories(archive)


def test_two_files_for_one_trajectory_are_refused(tmp_path):
    for task in ("Task1", "Task2"):
        (tmp_path / task).mkdir()
        (tmp_path / task / "U1S1.TXT").write_text(GOOD)
    with pytest.raises(ValueError, match="name one trajectory"):
        read_trajectories(tmp_path)


def test_resampling_interpolates_between_the_points(tmp_path):
    points = resample(read_text(tmp_path, GOOD))
    x = np.interp(np.linspace(0, 2, 300), range(3), [0, 10, 30])
    np.testing.assert_allclose(points[X], x - x.mean())
    np.testing.assert_allclose(points[PRESSURE], x + 10)
    np.testing.assert_allclose(points[TIME], np.linspace(0, 20, 300))


def test_odd_timestamps_and_buttons_are_read(tmp_path):
    rows = zip([100, 100, 130, 90, 140, 150], [0, 1, 3, 4, 5, 1], strict=True)
    text = "6\n" + "".join(
        f"{x} 0 {time} {button} 0 0 0\n" for x, (time, button) in enumerate(rows)
    )
    recording = read_text(tmp_path, text)
    points = resample(recording)
    assert recording[BUTTON].tolist() == [0, 1, 1, 0, 1, 1]
    assert count_strokes(recording) == 2
    assert (np.diff(points[TIME]) >= 0).all()
    np.testing.assert_allclose(points[X], np.linspace(-2.5, 2.5, 300))


@pytest.mark.parametrize(
    ("forgeries", "counts"),
    [(["random"], (60, 0)), (["skilled"], (0, 60)), (["random", "skilled"], (30, 30))],
)
def test_pairs_are_balanced_and_rightly_labelled(trajectories, rng, forgeries, counts):
    reference, questioned, is_match = draw_pairs(trajectories, rng, forgeries)
    is_same = trajectories.writer[reference] == trajectories.writer[questioned]
    is_genuine = trajectories.is_genuine[questioned]
    assert trajectories.is_genuine[reference].all()
    assert (reference != questioned).all()
    np.testing.assert_equal(is_match, is_same & is_genuine)
    assert (len(is_match), is_match.sum()) == (120, 60)
    assert ((~is_same & is_genuine).sum(), (is_same & ~is_genuine).sum()) == counts


def test_each_training_round_keeps_the_matches_and_draws_the_others_anew(trajectories, rng):
    def chosen(pairs, is_match):
        return {frozenset(pair) for *pair, label in zip(*pairs, strict=True) if label == is_match}

    batches = networks.training_batches(trajectories, rng)
    first, second = (np.hstack([next(batches), next(batches)]) for _ in range(2))
    assert len(chosen(first, True)) == 60
    assert chosen(first, True) == chosen(second, True)
    assert len(chosen(first, False) - chosen(second, False)) > 30


def test_folds_share_no_writer_and_test_each_once(folds):
    for fold in folds:
        assert sorted(writer for part in fold for writer in set(part.writer)) == [*range(1, 11)]
    assert sorted(writer for fold in folds for writer in set(fold.test.writer)) == [*range(1, 11)]


def test_folds_need_enough_writers_and_forgeries(trajectories, rng):
    with pytest.raises(ValueError, match="need 10 writers, but there are 3"):
        writer_folds(trajectories.of([1, 2, 3]), rng)
    unforged = trajectories._replace(
        is_genuine=trajectories.is_genuine | (trajectories.writer == 7)
    )
    with pytest.raises(ValueError, match="Writer U7 needs"):
        writer_folds(unforged, rng)


def test_the_operating_point_is_nearest_to_the_corner():
    is_match, scores = [1, 1, 0, 1, 0, 0, 1, 0], [8, 7, 6, 5, 4, 3, 2, 1]
    assert operating_point(is_match, scores) == (0.25, 0.75, 5)
    assert [tpr_within(is_match, scores, fpr) for fpr in (0.2, 0.25)] == [0.5, 0.75]
    assert equal_error_rate(is_match, scores) == pytest.approx(0.25)


def test_the_operating_point_can_lie_on_a_straight_stretch():
    is_match, scores = [1, 0] * 4, [4, 4, 3, 3, 2, 2, 1, 1]
    assert operating_point(is_match, scores) == (0.5, 0.5, 3)


def test_the_equal_error_rate_is_interpolated():
    assert equal_error_rate([1, 1, 0, 0], [2, 1, 1, 0]) == pytest.approx(0.25)
    assert equal_error_rate([1, 1, 0, 0], [4, 3, 2, 1]) == 0


def test_the_threshold_comes_from_the_validation_writers(folds):
    def train(training, validation, _rng):
        assert not set(folds[0].test.writer) & {*training.writer, *validation.writer}
        return Verifier(lambda scored, pairs: pairs.is_match + 2 * (scored is validation), 0)

    found = measures(cross_validate(train, folds[:1], 0))
    assert (found["tpr"], found["fpr"], found["tpr_at_validation_threshold"]) == (1, 0, 0)


def test_easy_compare_ignores_place_and_size(trajectories):
    points = trajectories.points.copy()
    points[1] = 3 * points[0] + 50
    points[2] = -points[0]
    pairs = Pairs(np.array([0, 0]), np.array([1, 2]), np.array([True, False]))
    x, y = points[0, :2] / points[0, :2].std(axis=1, keepdims=True)
    scores = models.easy_compare(trajectories._replace(points=points), pairs)
    np.testing.assert_allclose(scores, [0, -2 * np.hypot(x, y).mean()], atol=1e-9)


def test_features_depend_on_their_pair_alone(trajectories):
    pairs = Pairs(np.array([0, 0]), np.array([1, 4]), np.array([True, False]))
    genuine, forged = features = pair_features(trajectories, pairs)
    np.testing.assert_allclose(pair_features(trajectories.of([1]), pairs), features)
    assert features.shape == (2, 31)
    assert (genuine[:8] < forged[:8]).all()


def test_the_convolutional_layers_have_the_sources_parameters(rng):
    layers = networks.initial_layers(networks.CONVOLUTIONAL, rng)
    sizes = [weight.size + bias.size for weight, bias in layers]
    assert sizes == [1_420, 8_040, 24_060, 4_021_000, 2_002]
    assert networks.logits(layers, np.zeros((3, 600, 7))).shape == (3, 2)


def test_a_convolutional_network_learns_and_follows_its_seed(folds):
    design = networks.Design(maps=(4,), hidden=(8,), steps=40, rate=3e-3)
    training, validation, test = folds[0]
    pairs = draw_pairs(test, np.random.default_rng(0), ["skilled"])
    first, second = (
        networks.train_network(design, training, validation, np.random.default_rng(0))
        for _ in range(2)
    )
    assert equal_error_rate(pairs.is_match, first.score(test, pairs)) < 0.1
    np.testing.assert_equal(first.score(test, pairs), second.score(test, pairs))


def test_ours_gets_the_writers_as_groups_and_counts_every_member(folds, monkeypatch):
    fits, fit = [], nd.DiverseClassifier.fit

    def spy(model, X, y, groups):
        fits.append((model, groups))
        return fit(model, X, y, groups=groups)

    monkeypatch.setattr(nd.DiverseClassifier, "fit", spy)
    found = measures(cross_validate(models.MODELS["neurodiverse"], folds[:1], 0))
    assert len(fits) == 4
    assert all(set(groups) == set(folds[0].training.writer) for _, groups in fits)
    assert found["auc"] > 0.95
    counts = [
        sum(2 * each.n_links + 3 * (each.n_hidden + 3) for each in model.networks_)
        for model, _ in fits
    ]
    assert found["parameters"] in counts
    assert max(counts) < 4_056_522 / 100


def test_the_validation_writers_choose_among_classifiers(folds, rng):
    def fit(features, classes, writers, rng):
        for number, labels in enumerate([classes[::-1], classes, rng.permutation(classes)]):
            yield LogisticRegression(max_iter=1000).fit(features, labels), number

    assert models.train_on_features(fit, *folds[0][:2], rng).n_parameters == 1


def test_the_command_keeps_finished_models_and_adds_later_ones(
    folder, tmp_path, monkeypatch, capsys
):
    def interrupt(*_):
        raise KeyboardInterrupt

    command = ["--data", str(folder), "--out", str(tmp_path), "--model"]
    monkeypatch.setitem(models.MODELS, "convolutional", interrupt)
    with pytest.raises(SystemExit, match="Stopped in convolutional"):
        main([*command, "easy-compare", "convolutional"])
    assert pd.read_csv(tmp_path / "results.csv").model.tolist() == 2 * ["easy-compare"]

    main([*command, "feature-logistic"])
    results = pd.read_csv(tmp_path / "results.csv")
    assert {"tpr", "fpr", "eer", "auc", "fit_seconds"} < set(results)
    assert results.model.tolist() == 2 * ["feature-logistic", "easy-compare"]
    assert results.forgeries.tolist() == 2 * ["random"] + 2 * ["skilled"]
    assert results.parameters.tolist() == 2 * [96, 0]
    assert (results.auc > 0.9).all()
    assert (tmp_path / "verification.png").read_bytes().startswith(b"\x89PNG")
    assert capsys.readouterr().out.count("| easy-compare ") == 2

    with pytest.raises(SystemExit, match="another seed"):
        main([*command, "easy-compare", "--seed", "1"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "svm"], "invalid choice: 'svm'"),
        (["--seed", "-1"], "must not be negative"),
        (["--data", "absent"], "absent"),
        (["--data", "."], "holds neither"),
        (["--out", "taken"], "taken"),
    ],
)
def test_bad_arguments_are_named(folder, tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").touch()
    with pytest.raises(SystemExit) as stop:
        main(["--data", str(folder), *arguments])
    assert message in f"{stop.value} {capsys.readouterr().err}"
    assert not (tmp_path / "verification-results").exists()
