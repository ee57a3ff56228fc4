"""Running jobs, and what fits do to the process's BLAS threads."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from threadpoolctl import ThreadpoolController

from neurodiverse.parallel import SERIAL_BLAS, Workers


def test_overlapping_fits_keep_blas_serial_and_then_restore_it():
    blas = ThreadpoolController().select(user_api="blas")

    def counts():
        return [library["num_threads"] for library in blas.info()]

    before = counts()
    if max(before, default=1) == 1:
        pytest.skip("BLAS has one thread already")
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(SERIAL_BLAS.__enter__).result()
        other.submit(SERIAL_BLAS.__enter__).result()
        one.submit(SERIAL_BLAS.__exit__, None, None, None).result()
        during = counts()
        other.submit(SERIAL_BLAS.__exit__, None, None, None).result()
        assert set(during) == {1}
        assert counts() == before


@pytest.mark.parametrize("prefer", [None, "threads", "processes"])
@pytest.mark.parametrize("n_jobs", [None, 2])
def test_results_come_in_order_and_failures_are_raised(n_jobs, prefer):
    with Workers(n_jobs, prefer) as workers:
        assert workers.run([partial(pow, i, 2) for i in range(9)]) == [i * i for i in range(9)]
        with pytest.raises(ZeroDivisionError):
            workers.run([partial(divmod, 1, i) for i in (3, 2, 1, 0)])
