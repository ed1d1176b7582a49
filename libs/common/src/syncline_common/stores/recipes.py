"""How a task made its values when it wrote them. A trace outlives the edits of its task."""

import hashlib
from collections.abc import Iterable
from typing import Self

from pydantic import BaseModel, ConfigDict
from pymongo import IndexModel

from syncline_common.specs.destination import Action
from syncline_common.specs.lookup_names import NO_LOOKUPS, Scope
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.store import Backup, Erasure, Store, Stored, among


class LookupRecipe(BaseModel):
    model_config = ConfigDict(frozen=True)

    channel: str | None
    """None for `values`."""
    object: str | None
    query: str | None
    on: dict[str, str]


class Recipe(BaseModel):
    """Parameters stand in it as they are written, so that it changes only with the task."""

    model_config = ConfigDict(frozen=True)

    source_object: str | None
    query: str | None
    transforms: bool
    object: str
    action: Action
    mapping: dict[str, str | None]
    """None is a constant. A field that is not named is copied from the one of its name."""
    lookups: dict[str, LookupRecipe] = {}
    scope: Scope = NO_LOOKUPS

    @classmethod
    def of(cls, spec: Transfer) -> Self:
        rules = dict(spec.mapping or {}) | {table: child.items for table, child in spec.children.items()}
        return cls(
            source_object=spec.source.object,
            query=spec.source.query,
            transforms=spec.transform is not None,
            object=spec.destination.object,
            action=spec.destination.action,
            mapping={name: rule if isinstance(rule, str) else None for name, rule in rules.items()},
            lookups={name: LookupRecipe.model_validate(it, from_attributes=True) for name, it in spec.lookups.items()},
            scope=spec.scope,
        )


class Recipes(Store[Stored]):
    name = "trace_recipes"
    backup = Backup.TRACES
    sealed = []
    erasure = Erasure.NO_RECORDS
    deleted_with = ["task"]
    indexes = [IndexModel("task_uid")]

    async def keep(self, workspace: str, task_uid: str, recipe: str) -> str:
        """Takes a `Recipe` as JSON. Gives the digest by which a trace's contents name it."""
        digest = hashlib.blake2b(recipe.encode(), digest_size=6).hexdigest()
        stored = {"format": 1, "workspace": workspace, "task_uid": task_uid, "recipe": recipe}
        await self._docs.update_one({"_id": f"{task_uid}:{digest}"}, {"$setOnInsert": stored}, upsert=True)
        return digest

    async def by_digest(self, task_uid: str, digests: Iterable[str]) -> dict[str, Recipe]:
        wanted = {f"{task_uid}:{digest}": digest for digest in digests}
        found = self._docs.find({"_id": among(wanted)})
        return {wanted[stored["_id"]]: Recipe.model_validate_json(stored["recipe"]) async for stored in found}
