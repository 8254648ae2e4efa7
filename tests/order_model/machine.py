"""A state machine that compares what the ranks of a job read with a plain list of rows."""

import json
import re
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from hypothesis import event
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from .cases import generate_cases
from .ranks import SimulatedRank, gather_states, get_position_state

_WORLD_SIZES = st.sampled_from([2, 1, 3, 4])


@dataclass(frozen=True)
class Progress:
    """The rows that an iteration has given, and the `(world_size, worker_count)` of each run that read them."""

    rows: tuple[int, ...] = ()
    runs: tuple[tuple[int, int], ...] = ()


class OrderMachine(RuleBasedStateMachine):
    """The ranks take their steps together, as in data-parallel training."""

    def __init__(self, family, paths, worker_counts):
        super().__init__()
        self._family = family
        self._paths = paths
        self._worker_counts = st.sampled_from(worker_counts)
        self.ranks = []

    @initialize(data=st.data(), world_size=_WORLD_SIZES, calls_set_epoch=st.booleans(), uses_queue=st.booleans())
    def start_job(self, data, world_size, calls_set_epoch, uses_queue):
        self.case = data.draw(generate_cases(self._family))
        self.calls_set_epoch = calls_set_epoch
        self.uses_queue = uses_queue
        self.epoch = 0
        self._restart_job(world_size, data.draw(self._worker_counts))

    def _create_ranks(self, world_size, worker_count):
        self._close_iterators()
        self.world_size = world_size
        self.worker_count = worker_count
        pipelines = [self.case.create_pipeline(self._paths, rank, world_size) for rank in range(world_size)]
        self.ranks = [SimulatedRank(*pipeline, worker_count, self.uses_queue) for pipeline in pipelines]

    def _restart_job(self, world_size, worker_count):
        self._create_ranks(world_size, worker_count)
        self.are_repetitions_equal = True
        self._reset_progress(Progress())
        self._select_epoch()

    def _reset_progress(self, progress):
        self._close_iterators()
        self.start = self.progress = progress
        self.step_count = 0
        self.has_other_iteration = False
        self.resume_errors = []
        for rank in self.ranks:
            rank.consumed = 0
            rank.has_ended = False

    def _close_iterators(self):
        self.is_iterating = False
        for rank in self.ranks:
            rank.close_iterator()

    def _select_epoch(self):
        for rank in self.ranks if self.calls_set_epoch else ():
            rank.owner.set_epoch(self.epoch)

    @property
    def has_ended(self):
        return all(rank.has_ended for rank in self.ranks)

    @contextmanager
    def _allow_errors(self, patterns):
        """Catch the errors that match `patterns`. Any other one fails the test."""
        errors = []
        try:
            yield errors
        except (RuntimeError, ValueError) as error:
            pattern = next((pattern for pattern in patterns if re.search(pattern, str(error))), None)
            if pattern is None:
                raise
            event(f"error: {pattern}")
            errors.append(pattern)

    def _list_iteration_errors(self):
        patterns = list(self.resume_errors)
        if self.case.remainder == "keep" and self.case.operation is None and self.world_size > 1:
            patterns += ["cannot split into equally many steps", "too few rows to give every rank"]
        return patterns

    def _list_save_errors(self, passes_consumed, gathers):
        case = self.case
        patterns = []
        if not self.uses_queue:
            if not passes_consumed and (self.has_other_iteration or (self.step_count and not self.has_ended)):
                patterns.append("is not known to be complete")
            if self.has_other_iteration:
                patterns.append("iterations in different orders")
            if self.has_other_iteration and any(rank.has_ended for rank in self.ranks):
                patterns.append("this iteration has drawn only")  # the other iteration is now the latest
        if case.operation is None and case.repeat_count != 1 and case.remainder == "keep" and self.world_size > 1:
            patterns.append("the positions of the ranks diverge")
        if gathers and case.needs_replay:
            patterns.append("stateless=True")
        if gathers and not self.are_repetitions_equal:
            patterns.append("the ranks are in different iterations")
        return patterns

    def _list_resume_errors(self, source, world_size, worker_count):
        """A state that fails here may have been loaded and saved again since, without an iteration in between."""
        case = self.case
        patterns = list(self.resume_errors)
        if case.is_chunked and source != "gather" and world_size != self.world_size and self.world_size > 1:
            patterns.append("save gather_state_dict")
        if case.needs_replay and (world_size, max(1, worker_count)) != (self.world_size, max(1, self.worker_count)):
            patterns.append("stateless=True")
        if case.needs_replay and case.repeat_count and source == "one_rank" and world_size > 1 and worker_count > 1:
            patterns.append("load each rank's own state")
        return patterns

    def _begin_iteration(self):
        # Without set_epoch, an abandoned iteration is followed by a new one. A peek leaves a loaded position.
        is_start_kept = not self.has_ended and (self.calls_set_epoch or self.step_count <= 1)
        resume_errors = self.resume_errors
        self._reset_progress(self.start if is_start_kept else Progress())
        self.resume_errors = resume_errors
        self.progress = replace(self.start, runs=(*self.start.runs, (self.world_size, self.worker_count)))
        for rank in self.ranks:
            rank.begin_iteration()
        self.is_iterating = True

    def _take_step(self):
        rows = [number for rank in self.ranks for number in rank.read_batch()]
        self.progress = replace(self.progress, rows=(*self.progress.rows, *rows))
        self.step_count += 1
        self.resume_errors = []
        if self.has_ended:
            self._close_iterators()
            self._check_rows()

    def _check_rows(self):
        case = self.case
        rows, runs = self.progress.rows, self.progress.runs
        epoch_rows = case.list_epoch_rows()
        epoch_count = case.repeat_count or -(-case.take // len(epoch_rows)) + 1
        # Each partition of an epoch, or of the rest of one, repeats or omits less than a unit for each rank.
        uneven_count = sum(world_size - 1 for world_size, _ in runs) * case.partition_unit * epoch_count
        max_repeated = uneven_count if case.remainder == "wrap" else 0
        max_omitted = uneven_count if case.remainder == "drop" else 0
        if case.drop_last:
            batcher_count = max(size * (max(1, workers) if case.operation else 1) for size, workers in runs)
            max_omitted += batcher_count * (case.batch_size - 1 + case.partition_unit) * epoch_count
        event(f"checked an iteration of {min(len(runs), 3)} run(s)")
        actual = Counter(rows)
        assert actual.keys() <= set(epoch_rows)
        if case.take is None:
            expected = Counter(epoch_rows * case.repeat_count)
            assert (actual - expected).total() <= max_repeated, actual - expected
            assert (expected - actual).total() <= max_omitted, expected - actual
            return
        assert case.take - max_omitted <= len(rows) <= case.take + max_repeated
        if case.operation is None:  # otherwise, ranks and workers pass through the epochs at different speeds
            complete_epoch_rows = Counter(epoch_rows * (case.take // len(epoch_rows)))
            begun_epoch_rows = Counter(epoch_rows * -(-case.take // len(epoch_rows)))
            assert (complete_epoch_rows - actual).total() <= uneven_count + max_omitted
            assert (actual - begun_epoch_rows).total() <= uneven_count

    @rule(step_count=st.sampled_from([2, 1, 3, 5, 9, 1000]))
    def iterate(self, step_count):
        with self._allow_errors(self._list_iteration_errors()) as errors:
            if not self.is_iterating:
                self._begin_iteration()
            for _ in range(step_count):
                if self.is_iterating:
                    self._take_step()
        if errors:
            self._restart_job(1, 0)

    @precondition(lambda self: self.is_iterating)
    @rule()
    def break_loop(self):
        self._close_iterators()

    @precondition(lambda self: not self.is_iterating and not self.step_count and not self.resume_errors)
    @rule(is_rank_0_only=st.booleans())
    def peek(self, is_rank_0_only):
        with self._allow_errors(self._list_iteration_errors()) as errors:
            has_rows = [
                next(iter(rank.loader), None) is not None for rank in self.ranks[: 1 if is_rank_0_only else None]
            ]
        if errors or not all(has_rows):  # a peek at the empty rest of an iteration completes it
            self._restart_job(self.world_size, self.worker_count)
            return
        self.has_other_iteration = True
        self.are_repetitions_equal &= self.calls_set_epoch or not is_rank_0_only

    @precondition(lambda self: self.is_iterating and self.step_count > 1)
    @rule(is_complete=st.booleans())
    def iterate_second_loader(self, is_complete):
        with self._allow_errors(self._list_iteration_errors()):
            for rank in self.ranks:
                for _ in rank.create_loader():
                    if not is_complete:
                        break
        self.has_other_iteration = True
        if is_complete:  # it has used up the loaded position
            self.start = Progress()

    @precondition(lambda self: self.calls_set_epoch)
    @rule()
    def set_next_epoch(self):
        self.epoch += 1
        self._reset_progress(Progress())
        self._select_epoch()

    @rule(
        data=st.data(),
        source=st.sampled_from(["gather", "one_rank", "own"]),
        passes_consumed=st.sampled_from([True, True, False]),
        new_world_size=st.none() | _WORLD_SIZES,
        reuses_objects=st.booleans(),
        step_count=st.sampled_from([2, 0, 1, 3, 4, 6]),
    )
    def save_and_load(self, data, source, passes_consumed, new_world_size, reuses_objects, step_count):
        if step_count and (self.is_iterating or not self.step_count):
            self.iterate(step_count)
        if source == "one_rank" and not self.are_repetitions_equal:
            source = "own"
        with self._allow_errors(self._list_save_errors(passes_consumed, source == "gather")) as errors:
            states = self._save_states(data, source, passes_consumed)
        if errors:
            return
        world_size = self.world_size if source == "own" else new_world_size or self.world_size
        worker_count = data.draw(st.just(self.worker_count) | self._worker_counts)
        finished_flags = {get_position_state(state)["finished"] for state in states}
        if len(finished_flags) > 1 and not self.calls_set_epoch:
            return  # the ranks that have finished would begin their next iteration
        resume_errors = self._list_resume_errors(source, world_size, worker_count)
        progress = self.progress
        if finished_flags == {True} and progress.runs:
            self._check_rows()
            progress = progress if self.calls_set_epoch else Progress()
        if not reuses_objects or (world_size, worker_count) != (self.world_size, self.worker_count):
            self._create_ranks(world_size, worker_count)
        for index, rank in enumerate(self.ranks):
            rank.load_state(json.loads(json.dumps(states[index % len(states)])))
        self._reset_progress(progress)
        self.resume_errors = resume_errors
        self._select_epoch()

    def _save_states(self, data, source, passes_consumed):
        if source == "gather":
            return [gather_states([partial(rank.gather_state, passes_consumed) for rank in self.ranks])]
        if source == "own":
            return [rank.get_state(passes_consumed) for rank in self.ranks]
        # A rank whose loop has ended is no longer at the step of the others.
        ranks = [rank for rank in self.ranks if rank.has_ended == self.has_ended]
        return [ranks[data.draw(st.integers(0, len(ranks) - 1))].get_state(passes_consumed)]

    def teardown(self):
        try:
            if self.ranks and not self.has_ended:
                self.iterate(1000)
        finally:
            self._close_iterators()
