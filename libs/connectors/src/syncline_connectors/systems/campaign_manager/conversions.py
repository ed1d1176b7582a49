"""Offline conversions of one Floodlight activity. The reply has a status for each, in order."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from syncline_connectors.errors import TransientError
from syncline_connectors.fields import Description, Field
from syncline_connectors.json_records import spell
from syncline_connectors.kit.google import faults, people
from syncline_connectors.kit.google.api import object_in
from syncline_connectors.kit.google.conversions import ConversionWriter, order_id
from syncline_connectors.kit.records.appending import APPENDED
from syncline_connectors.kit.records.calls import grouped, invalid, refused, unconfirmed, write_in_order
from syncline_connectors.kit.records.isolation import Refused
from syncline_connectors.kit.records.matching import Record
from syncline_connectors.kit.records.writer import Rejected
from syncline_connectors.protocol import Answer, Refusal
from syncline_connectors.systems.campaign_manager.profile import Profile

MOST_CONVERSIONS = 1000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_IDS = {
    "gclid": "gclid",
    "dclid": "dclid",
    "match_id": "matchId",
    "mobile_id": "mobileDeviceId",
    "impression_id": "impressionId",
}
"""A conversion takes exactly one, so the first that a record has is sent."""
_FLAGS = {
    "limit_ad_tracking": "limitAdTracking",
    "child_directed_treatment": "childDirectedTreatment",
    "treatment_for_underage": "treatmentForUnderage",
    "non_personalized_ad": "nonPersonalizedAd",
}
_ADDRESS = ("hashedFirstName", "hashedLastName", "countryCode", "postalCode")
_FIELDS = [
    Field(name="timestamp", kind="timestamptz", required=True, description="When it happened."),
    *(Field(name=name) for name in _IDS),
    Field(name="value", kind="decimal", description="In the advertiser's currency. Default: 0."),
    Field(name="quantity", kind="integer", description="Default: 1."),
    Field(name="ordinal", description="Such as an order's number. Default: from the key and the timestamp."),
    Field(name="custom_variables", kind="json", description="An object with values for u1 to u100."),
    Field(name="ad_user_data", kind="boolean", description="Whether the person lets Google have their data."),
    *(Field(name=name, kind="boolean") for name in _FLAGS),
    *people.FIELDS,
]


def described(name: str) -> Description:
    return Description(name=name, fields=_FIELDS, can_find=False)


def _user_identifiers(record: Record) -> list[Record]:
    known = people.identifiers(record, punctuation=False)
    found: list[Record] = [
        {theirs: known[ours]}
        for ours, theirs in (("email", "hashedEmail"), ("phone", "hashedPhoneNumber"))
        if ours in known
    ]
    address = {theirs: known.get(ours) for ours, theirs in zip(people.ADDRESS, _ADDRESS, strict=True)}
    return [*found, {"addressInfo": address}] if all(address.values()) else found


@dataclass(frozen=True)
class Conversions(ConversionWriter):
    profile: Profile
    activity: Record

    def conversion(self, record: Record, key: str) -> Record:
        variables, known_by = record.get("custom_variables", {}), next((name for name in _IDS if name in record), None)
        if not known_by:
            raise invalid("gclid", f"is empty, and so are {', '.join(list(_IDS)[1:])}")
        if not isinstance(variables, dict) or not all(
            re.fullmatch("[uU]([1-9][0-9]?|100)", name) for name in variables
        ):
            raise invalid("custom_variables", "must be an object whose names are u1 to u100")
        optional = {theirs: record.get(ours) for ours, theirs in _FLAGS.items()} | {
            "adUserDataConsent": {True: "GRANTED", False: "DENIED", None: None}[record.get("ad_user_data")],
            "customVariables": [{"type": n.upper(), "value": spell(v)} for n, v in variables.items() if v is not None],
            "userIdentifiers": _user_identifiers(record),
        }
        return {name: value for name, value in optional.items() if value} | {
            "floodlightActivityId": self.activity["id"],
            "floodlightConfigurationId": self.activity["floodlightConfigurationId"],
            "timestampMicros": str((record["timestamp"] - _EPOCH) // timedelta(microseconds=1)),
            "ordinal": record.get("ordinal") or order_id(key, record),
            "quantity": str(record.get("quantity", 1)),
            "value": record.get("value", 0),
            _IDS[known_by]: record[known_by],
        }

    def send(self, conversions: Sequence[Record]) -> Sequence[Answer]:
        return write_in_order(self._insert, grouped(conversions, MOST_CONVERSIONS))

    def _insert(self, conversions: Sequence[Record]) -> list[Answer]:
        try:
            reply = self.profile.write("POST", "conversions/batchinsert", {"conversions": conversions})
        except Rejected as rejection:
            raise Refused(Refusal(str(rejection))) from None
        statuses = faults.objects_at(object_in(reply), "status")
        if len(statuses) != len(conversions):
            raise TransientError(f"{reply.call} gave no status for each conversion.")

        def answer(errors: list[Record]) -> Answer:
            said = f"Campaign Manager: {reply.quote(' '.join(map(faults.worded, errors)))}"
            temporary = all(error.get("code") == "INTERNAL" for error in errors)
            return (unconfirmed if temporary else refused)(said) if errors else APPENDED

        return [answer(faults.objects_at(status, "errors")) for status in statuses]
