"""From a training table to its encoding, and to the inputs that the networks learn from."""

import warnings
from dataclasses import replace

import numpy as np

from neurodiverse.estimators.effects import learn_effects, needs_effects
from neurodiverse.estimators.sample import Sample
from neurodiverse.network import Floats, Indices
from neurodiverse.tables import Column, Encoding, Frame, learn_column, without_rare
from neurodiverse.tables.learning import linear_scaling
from neurodiverse.tables.spelling import as_words

_CORRELATED = 0.3  # below this, chance decides which of two inputs follows a target


def learn_inputs(
    frame: Frame, sample: Sample, groups: Indices | None, rng: np.random.Generator
) -> tuple[Encoding, Floats]:
    """Return a table's encoding and its inputs, given a sample that so far has only targets."""
    columns = [learn_column(name, frame.column(i), True) for i, name in enumerate(frame.names)]
    if not sample.n_classes:
        targets = np.asarray(sample.labels, np.float32)
        columns = [_with_linear_input(c, frame, i, targets) for i, c in enumerate(columns)]
    held_out: dict[int, Floats] = {}
    if any(needs_effects(column, frame.n_rows) for column in columns):
        others = [
            Column(c.name, "unused") if needs_effects(c, frame.n_rows) else without_rare(c)
            for c in columns
        ]
        sample = replace(sample, inputs=Encoding(others).encode(frame))
        columns, held_out = learn_effects(columns, frame, sample, groups, rng)
    columns = [column if column.effects else without_rare(column) for column in columns]
    encoding = Encoding(columns)
    inputs = encoding.encode(frame)
    for position, effects in held_out.items():
        inputs[:, encoding.place("effect", position)] = effects
    _report_unused(columns, frame)
    return encoding, inputs


def _with_linear_input(column: Column, frame: Frame, position: int, targets: Floats) -> Column:
    """Give a squashed column its plain values too, if a target follows those more closely."""
    if not column.squashed or column.linear:
        return column
    numbers = column.read(frame.column(position))
    linear, known = linear_scaling(column, numbers), ~np.isnan(numbers)
    squashed = np.arcsinh((numbers[known] - column.centre) / column.scale)
    plain = (numbers[known] - linear.centre) / linear.scale
    centred = targets[known] - targets[known].mean(axis=0)
    by_plain, by_squashed = (np.abs(x @ centred) / x.std() for x in (plain, squashed))
    is_closer = by_plain > np.maximum(by_squashed, _CORRELATED * known.sum())
    return replace(column, linear=linear) if is_closer.any() else column


def _report_unused(columns: list[Column], frame: Frame) -> None:
    def varies(position: int) -> bool:
        return bool(as_words(frame.column(position).drop_duplicates().head(20)).nunique() > 1)

    if names := [repr(c.name) for i, c in enumerate(columns) if c.kind == "unused" and varies(i)]:
        warnings.warn(
            f"The model does not use {', '.join(names)}: the values are not numbers or dates, and "
            "recur too seldom to learn from, as ids and free text do.",
            stacklevel=5,
        )
