import itertools
import time

from siamese_edge.edge.utils.parallel import MAX_THREADS, PREFETCH_PER_THREAD, map_in_order


def test_results_keep_their_order_when_early_items_are_slow():
    assert list(map_in_order(lambda n: time.sleep(0.01 * (n % 2 == 0)) or n, range(12))) == list(range(12))


def test_prefetching_is_bounded():
    items = itertools.count()
    assert next(map_in_order(str, items)) == "0"
    assert next(items) <= PREFETCH_PER_THREAD * MAX_THREADS
