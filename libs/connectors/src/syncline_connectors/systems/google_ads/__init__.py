"""Google Ads: reports and changes through its own API, and uploads through the Data Manager API."""

from syncline_connectors.kit.google.people import PERSONAL
from syncline_connectors.protocol import Connector
from syncline_connectors.shared import Sharing
from syncline_connectors.systems.google_ads.connection import connect
from syncline_connectors.systems.google_ads.settings import AdsSettings

CONNECTOR = Connector(
    AdsSettings,
    Sharing(connect),
    source_options=frozenset({"object", "query"}),
    actions=frozenset({"update", "link", "append", "upsert", "delete"}),
    default_action="update",
    has_keys=True,
    personal=PERSONAL | {"mobile_id", "user_id", "gclid", "session_attributes"},
    title="Google Ads",
    description="Reports and GAQL. Takes conversions, Customer Match lists, budgets, bids and status.",
)
