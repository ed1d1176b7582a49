"""A workspace's settings: the contents of `syncline.yaml`."""

from datetime import datetime
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import Field

from syncline_common.specs.notifications import Rule
from syncline_common.specs.times import Window, Zone
from syncline_common.specs.values import Id, Spec

MAX_RULES = 100


class WorkspaceSpec(Spec):
    version: Literal[1] = 1
    timezone: Zone = "UTC"
    maintenance_window: Window | None = None
    """No scheduled run starts in it."""
    notifications: dict[Id, Rule] = Field({}, max_length=MAX_RULES)

    def in_maintenance(self, moment: datetime) -> bool:
        window = self.maintenance_window
        return window is not None and window.covers(moment.astimezone(ZoneInfo(self.timezone)).time())

    def after_maintenance(self, moment: datetime) -> datetime:
        """When a run that falls due at this moment may start."""
        return self.maintenance_window.first_outside(moment, self.timezone) if self.maintenance_window else moment
