"""Tells the admission policy which objects of a refused uninstall the gate will not be asked about.

The API server looks through every parameter of a policy on each delete that the policy covers. So the parameters are
not the Holds, of which there can be a thousand, but a DeleteBlock for each of the few that have such objects.
"""

from datetime import datetime
from typing import NamedTuple

from helmhold.model.base import Model
from helmhold.model.hold import Hold


class DeleteBlock(Model):
    objects: tuple[str, ...]
    # The Hold's `metadata.generation` when this block was last written.
    hold_generation: int
    lifted: bool = False

    def is_newer_than(self, hold: Hold) -> bool:
        """The Hold has changed since the caller read it, so the caller must leave this block alone."""
        return self.hold_generation > hold.generation


class StoredBlock(NamedTuple):
    block: DeleteBlock | None = None
    version: str | None = None


def lifted(block: DeleteBlock, hold: Hold) -> DeleteBlock:
    """It stays until the refusal ends, because a missing block looks like one that the gate failed to write."""
    if block.is_newer_than(hold):
        return block
    return DeleteBlock(objects=block.objects, hold_generation=hold.generation, lifted=True)


def wanted_block(hold: Hold, block: DeleteBlock | None, record_stands: bool, now: datetime) -> DeleteBlock | None:
    """`record_stands` says that the refused record is still the newest, and that no uninstall of it is under way."""
    if block and block.is_newer_than(hold):
        return block
    if not hold.labelled_refusing:
        return None
    if hold.approves(now):
        return block if not block or block.lifted else lifted(block, hold)
    if not (record_stands and hold.refuses(now)):
        return block
    if block and not (block.lifted and block.hold_generation < hold.generation):
        return block
    objects = block.objects if block else hold.spec.stakes.ungated
    return DeleteBlock(objects=objects, hold_generation=hold.generation) if objects else None
