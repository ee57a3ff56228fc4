"""What fits do to the process's BLAS threads."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from threadpoolctl import ThreadpoolController

from neurodiverse.estimators.workers import workers


def test_overlapping_fits_keep_blas_serial_and_then_restore_it():
    blas = ThreadpoolController().select(user_api="blas")

    def counts():
        return [library["num_threads"] for library in blas.info()]

    before = counts()
    if max(before, default=1) == 1:
        pytest.skip("BLAS has one thread already")
    first, second = workers(1, Event()), workers(1, Event())
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        during = counts()
        other.submit(second.__exit__, None, None, None).result()
        assert set(during) == {1}
        assert counts() == before
