"""``python -m benchmarks.verification --data DIR --out DIR``."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from benchmarks.verification.evaluation import cross_validate
from benchmarks.verification.models import MODELS
from benchmarks.verification.pairs import writer_folds
from benchmarks.verification.report import claim_folder, markdown_table, record
from benchmarks.verification.trajectories import read_trajectories


def main(arguments: Sequence[str] | None = None) -> None:
    """Cross-validate the models, write the results after each, and print their table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, required=True, help="SVC2004 task 2: a folder or an archive"
    )
    parser.add_argument("--out", type=Path, default=Path("verification-results"))
    parser.add_argument(
        "--model",
        nargs="+",
        action="extend",
        choices=MODELS,
        metavar="NAME",
        help=f"some of {', '.join(MODELS)} (default: all); the others' results in --out are kept",
    )
    parser.add_argument("--seed", type=int, default=0, help="of the folds, pairs and training")
    options = parser.parse_args(arguments)
    if options.seed < 0:
        parser.error("--seed must not be negative")

    try:
        trajectories = read_trajectories(options.data)
        folds = writer_folds(trajectories, np.random.default_rng(options.seed))
        claim_folder(options.out, trajectories, options.seed)
    except (OSError, ValueError) as error:
        raise SystemExit(str(error)) from None
    print(f"{len(trajectories.writer):,} trajectories of {len(set(trajectories.writer))} writers\n")

    for name in dict.fromkeys(options.model or MODELS):
        try:
            tested = cross_validate(MODELS[name], tqdm(folds, name, unit="fold"), options.seed)
        except KeyboardInterrupt:
            raise SystemExit(f"Stopped in {name}; {options.out} has the finished models.") from None
        results = record(options.out, name, tested)
    print(markdown_table(results))


if __name__ == "__main__":
    main()
