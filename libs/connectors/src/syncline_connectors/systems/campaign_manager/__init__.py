"""Campaign Manager 360: reports, offline conversions, and campaigns, placements and ads."""

from syncline_connectors.kit.google.people import PERSONAL
from syncline_connectors.protocol import Connector
from syncline_connectors.shared import Sharing
from syncline_connectors.systems.campaign_manager.connection import connect
from syncline_connectors.systems.campaign_manager.profile import CampaignManagerSettings

CONNECTOR = Connector(
    CampaignManagerSettings,
    Sharing(connect),
    source_options=frozenset({"object"}),
    actions=frozenset({"create", "upsert", "update", "link", "append"}),
    has_keys=True,
    personal=PERSONAL | {"match_id", "mobile_id", "gclid", "dclid"},
    title="Campaign Manager 360",
    description="Reports. Takes offline conversions, campaigns, placements and ads.",
)
