"""The position of an iteration, and its stored form."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..core.keys import derive_key

STATE_VERSION = 2
_READABLE_VERSIONS = (1, 2)

# The samples that each rank has consumed: one count for all ranks, or one for each.
type ConsumedCounts = int | tuple[int, ...]


@dataclass(frozen=True)
class EpochState:
    """One iteration over the data, and its progress.

    Attributes:
        repetition: The number of earlier iterations of a loop that does not call `set_epoch`.
        pinned: Whether `set_epoch` selected the epoch.
        history: Each world size of the iteration so far, and the samples that its ranks consumed.
        order_version: The state version that defines the order. An iteration ends in the order that it began in.
        position: For a stream of unknown length, its progress as plain values, in place of `history`.
    """

    epoch: int = 0
    repetition: int = 0
    pinned: bool = False
    history: tuple[tuple[int, ConsumedCounts], ...] = ()
    finished: bool = False
    order_version: int = STATE_VERSION
    position: Mapping[str, Any] | None = None

    def advance(self, world_size: int, consumed: int, finished: bool) -> EpochState:
        """Return the state after each of `world_size` ranks has consumed `consumed` more samples."""
        history, earlier = self.split_history(world_size)
        if earlier + consumed:
            history = (*history, (world_size, earlier + consumed))
        return replace(self, history=history, finished=self.finished or finished)

    def split_history(self, world_size: int) -> tuple[tuple[tuple[int, ConsumedCounts], ...], int]:
        """Return the history before the current run of `world_size` ranks, and the samples consumed in that run."""
        if self.history:
            last_world_size, consumed = self.history[-1]
            if last_world_size == world_size and isinstance(consumed, int):
                return self.history[:-1], consumed
        return self.history, 0

    def skip_iterations(self, count: int) -> EpochState:
        """Return the start of the iteration that comes `count` after this one, if no other epoch is selected."""
        return EpochState(self.epoch, pinned=True) if self.pinned else EpochState(self.epoch, self.repetition + count)

    def derive_keys(self, seed: int, initial_world_size: int, repeat_index: int = 0) -> tuple[int, int | None]:
        """Return the key of the order that all ranks share, and the key, if any, that reshuffles each rank's shard."""
        iteration_key = derive_key(seed, self.epoch, repeat_index, self.repetition)
        if self.repetition and initial_world_size > 1:
            return derive_key(seed, self.epoch, repeat_index, 0), iteration_key
        return iteration_key, None  # the shard of a single rank is the whole order

    @property
    def resamples_all_rows(self) -> bool:
        """Whether a reshuffled shard can include rows that its first iteration left out. In version 1 it could not."""
        return self.order_version > 1

    def to_state(self, identity: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "version": STATE_VERSION,
            **identity,
            "epoch": self.epoch,
            "repetition": self.repetition,
            "pinned": self.pinned,
            "history": [[size, counts if isinstance(counts, int) else list(counts)] for size, counts in self.history],
            "finished": self.finished,
            "order_version": self.order_version,
            "position": self.position,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> EpochState:
        if not isinstance(state, Mapping) or not {"version", "history"} <= state.keys():
            raise ValueError(f"this is not the state of a sampler or stream: {state!r:.200}")
        if state["version"] not in _READABLE_VERSIONS:
            raise ValueError(
                f"the state has format version {state['version']}, but this release reads up to {STATE_VERSION}"
            )
        history = tuple(
            (int(world_size), tuple(counts) if isinstance(counts, (list, tuple)) else int(counts))
            for world_size, counts in state["history"]
        )
        order_version = state.get("order_version", state["version"])
        return cls(
            state["epoch"],
            state["repetition"],
            state["pinned"],
            history,
            state["finished"],
            order_version,
            state.get("position"),
        )


def describe_differences(left: Mapping[str, Any], right: Mapping[str, Any], left_label: str, right_label: str) -> str:
    """Describe each key of `right` that has another value in `left`. Return "" if there is none."""
    return "; ".join(
        f"{name} is {left.get(name)!r} {left_label} but {value!r} {right_label}"
        for name, value in right.items()
        if left.get(name) != value
    )
