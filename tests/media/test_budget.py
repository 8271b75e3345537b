import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest

from ernie_vil_ft.core.cancelling import CANCEL, Cancelled
from ernie_vil_ft.media.budget import Budget

pytestmark = pytest.mark.any_stack


def test_a_share_larger_than_the_budget_is_held_alone_and_small_ones_do_not_pass_it():
    budget = Budget(10)
    order = []

    def take(share):
        with budget.holding(share):
            order.append((share, budget._held))

    with ThreadPoolExecutor(2) as pool, budget.holding(1):
        for waiting, share in enumerate([99, 2], 1):
            pool.submit(take, share)
            while len(budget._waiting) < waiting and not order:
                time.sleep(0.001)
    assert order == [(99, 99), (2, 2)]


def test_a_cancelled_thread_leaves_the_line():
    budget = Budget(10)
    cancel = threading.Event()
    context = copy_context()
    context.run(CANCEL.set, cancel)
    with budget.holding(9):
        threading.Timer(0.05, cancel.set).start()
        with pytest.raises(Cancelled):
            context.run(budget.holding(5).__enter__)
        with budget.holding(1):
            assert budget._held == 10
