import itertools

import pytest

from torch_minddata.execution.stream.chunk_queue import ChunkQueue, ChunkRange, get_slot_worker, redistribute_chunks


def list_chunks(queue, max_count=None):
    return [chunk for _, chunk in itertools.islice(queue.iter_slots(0), max_count)]


def list_numbers(queue, max_count=None):
    return [chunk.start for chunk in list_chunks(queue, max_count)]


def list_worker_slots(worker_index, worker_count):
    return [slot for slot in range(100) if get_slot_worker(slot, worker_count) == worker_index]


@pytest.mark.parametrize(("chunk_count", "world_size"), [(64, 1), (64, 3), (2, 5), (0, 2)])
def test_ranks_partition_the_chunks_of_each_epoch(chunk_count, world_size):
    shards = [list_numbers(ChunkQueue(chunk_count, 3, rank, world_size)) for rank in range(world_size)]
    assert sorted(itertools.chain(*shards)) == list(range(3 * chunk_count))


def test_every_rank_gets_chunks_of_an_endless_repeat_with_fewer_chunks_than_ranks():
    assert all(len(list_numbers(ChunkQueue(2, None, rank, 5), 4)) == 4 for rank in range(5))


@pytest.mark.parametrize("worker_count", [1, 2, 3, 8])
def test_each_run_of_slots_has_every_worker_once(worker_count):
    for slots in itertools.batched(range(50 * worker_count), worker_count, strict=True):
        assert sorted(get_slot_worker(slot, worker_count) for slot in slots) == list(range(worker_count))


def test_no_worker_stays_on_one_chunk_of_the_epochs():
    assert {slot % 4 for slot in list_worker_slots(0, 4)} == {0, 1, 2, 3}


def test_iteration_from_a_slot_continues_the_backlog_and_the_epochs():
    queue = ChunkQueue(10, 3, 1, 2, [ChunkRange(2, 5, 7, 42)], next_repeat=1)
    slots = list(queue.iter_slots(0))
    assert slots[:2] == [(0, ChunkRange(2, 3, 7, 42)), (1, ChunkRange(3, 4))]
    assert list_numbers(queue) == [2, 3, 4, 10, 11, 12, 13, 14, 25, 26, 27, 28, 29]
    assert all(list(queue.iter_slots(first_slot)) == slots[first_slot:] for first_slot in range(15))


@pytest.mark.parametrize("begun_counts", list(itertools.product([0, 1, 4], repeat=3)))
def test_remove_consumed_keeps_the_begun_and_the_unread_chunks(begun_counts):
    queue = ChunkQueue(10, 4, 0, 2, [ChunkRange(3, 5, 2, 9)], next_repeat=1)
    expected = dict(queue.iter_slots(0))
    positions = []
    for worker_index, begun_count in enumerate(begun_counts):
        slots = list_worker_slots(worker_index, 3)[:begun_count]
        positions.append([slots[-1], 5, 77] if slots else None)
        for slot in slots[:-1]:
            del expected[slot]
        for slot in slots[-1:]:
            expected[slot] = expected[slot]._replace(offset=5, last_index=77)
    assert list_chunks(queue.remove_consumed(positions)) == list(expected.values())


@pytest.mark.parametrize("world_size", [1, 2, 3, 7, 40])
def test_redistribution_keeps_each_chunk_and_its_offset(world_size):
    queues = [ChunkQueue(10, 4, rank, 3).remove_consumed([[slot, 5, 77]]) for rank, slot in enumerate([0, 7, 2])]
    new_queues = redistribute_chunks(queues, world_size)
    expected = sorted(chunk for queue in queues for chunk in list_chunks(queue))
    assert sorted(chunk for queue in new_queues for chunk in list_chunks(queue)) == expected
    backlog_counts = [sum(chunks.chunk_count for chunks in queue.backlog) for queue in new_queues]
    assert max(backlog_counts) - min(backlog_counts) <= 1
