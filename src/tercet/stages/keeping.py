"""Under which keys a stage keeps its checkpoints, and when it may replace them."""

from dataclasses import dataclass

from tercet.errors import FileFormatError
from tercet.stages import resuming
from tercet.stages.identity import digest
from tercet.stages.saving import under
from tercet.storage.stores import Checkpoint, CheckpointStore

COMPONENTS = {"mean": "mean_model", "variance": "variance_model", "posterior": "posterior"}


@dataclass(frozen=True)
class StageCheckpoints:
    """One stage's part of a store. With no store, it finds nothing and keeps nothing."""

    store: CheckpointStore | None
    stage: str

    def save(self, name: str, checkpoint: Checkpoint) -> None:
        if self.store is not None:
            self.store.save(f"{self.stage}/{name}", checkpoint)

    def interrupted(self) -> Checkpoint | None:
        latest = self._load("latest")
        return latest if latest is not None and resuming.is_resumable(latest) else None

    def result(self) -> Checkpoint | None:
        """That of a run which finished this stage."""
        try:
            best = self._load("best")
        except FileFormatError:  # nothing is lost by replacing it
            return None
        return best if best is not None and best.metadata.get("status") == "finalized" else None

    def save_result(self, checkpoint: Checkpoint) -> None:
        """If a later stage's result rests on the one that this replaces, that is kept too."""
        later = list(COMPONENTS)[list(COMPONENTS).index(self.stage) + 1 :]
        if later and (replaced := self.result()) is not None:
            results = (StageCheckpoints(self.store, stage).result() for stage in reversed(later))
            furthest = next(filter(None, results), None)
            needed = furthest and furthest.metadata["earlier"][COMPONENTS[self.stage]]
            if needed == digest(under("weights/", replaced.arrays)):
                self.save("previous", replaced)
        self.save("best", checkpoint)

    def end_resuming(self) -> None:
        if self.store is not None and self.store.exists(f"{self.stage}/latest"):
            self.save("latest", resuming.ended_checkpoint(self.stage))

    def _load(self, name: str) -> Checkpoint | None:
        key = f"{self.stage}/{name}"
        return self.store.load(key) if self.store is not None and self.store.exists(key) else None
