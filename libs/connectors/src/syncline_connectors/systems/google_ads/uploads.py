"""Offline conversions, and the members of Customer Match lists."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC
from typing import Any

from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Description, Field
from syncline_connectors.json_records import spell
from syncline_connectors.kit.google import people
from syncline_connectors.kit.google.conversions import ConversionWriter, order_id
from syncline_connectors.kit.records.calls import answered, invalid, refused
from syncline_connectors.kit.records.matching import Record
from syncline_connectors.kit.records.members import NOBODY, Member, MemberWriter, link_to
from syncline_connectors.protocol import Answer
from syncline_connectors.systems.google_ads.data_manager import DataManager

_CONSENTS = {"ad_user_data": "adUserData", "ad_personalization": "adPersonalization"}
_CLICKS = {"gclid": "gclid", "gbraid": "gbraid", "wbraid": "wbraid", "session_attributes": "sessionAttributes"}
_SOURCES = ("WEB", "APP", "IN_STORE", "PHONE", "MESSAGE", "OTHER")
_PERSON = [
    *people.FIELDS,
    Field(name="ad_user_data", kind="boolean", description="Whether the person lets Google have their data."),
    Field(name="ad_personalization", kind="boolean", description="Whether they consent to personalised ads."),
]
_FIELDS = {
    "conversions": [
        Field(name="timestamp", kind="timestamptz", required=True, description="When it happened."),
        *(Field(name=name) for name in _CLICKS),
        Field(name="value", kind="decimal", description="In whole units of the currency, not in micros."),
        Field(name="currency", max_length=3),
        Field(name="transaction_id", description="Google counts each once. Default: from the key and the timestamp."),
        Field(name="event_source", description=f"One of {', '.join(_SOURCES)}. Default: OTHER."),
        Field(name="custom_variables", kind="json", description="An object with a value for each variable's name."),
        *_PERSON,
    ],
    "audiences": [*_PERSON, Field(name="mobile_id"), Field(name="user_id")],
}


def described(name: str) -> Description:
    kind = name.partition("/")[0]
    is_list = kind == "audiences"
    return Description(name=name, fields=_FIELDS[kind], can_find=is_list, personal_links=is_list, usual_chunk=100_000)


def _consents(record: Record) -> Member:
    states = {True: "CONSENT_GRANTED", False: "CONSENT_DENIED", None: ""}
    return {name: states[record[name]] for name in _CONSENTS if name in record}


def _renamed(record: Mapping[str, Any], names: Mapping[str, str]) -> Record:
    return {theirs: record[ours] for ours, theirs in names.items() if record.get(ours)}


def _user_data(known: Member) -> Record:
    found = [{name: text} for name, text in _renamed(known, {"email": "emailAddress", "phone": "phoneNumber"}).items()]
    address = _renamed(
        known, dict(zip(people.ADDRESS, ("givenName", "familyName", "regionCode", "postalCode"), strict=True))
    )
    found += [{"address": address}] if len(address) == len(people.ADDRESS) else []
    return {"userIdentifiers": found} if found else {}


@dataclass(frozen=True)
class Conversions(ConversionWriter):
    manager: DataManager

    def conversion(self, record: Record, key: str) -> Record:
        source, variables = record.get("event_source", "OTHER").upper(), record.get("custom_variables", {})
        if source not in _SOURCES:
            raise invalid("event_source", f"must be one of {', '.join(_SOURCES)}")
        if not isinstance(variables, dict):
            raise invalid("custom_variables", "must be an object, with a value for each variable's name")
        event = {
            "eventTimestamp": record["timestamp"].astimezone(UTC),
            "transactionId": record.get("transaction_id") or order_id(key, record),
            "eventSource": source,
            "adIdentifiers": _renamed(record, _CLICKS),
            "userData": _user_data(people.identifiers(record)),
            "consent": _renamed(_consents(record), _CONSENTS),
            "conversionValue": record.get("value"),
            "currency": record.get("currency", "").upper(),
            "customVariables": [{"variable": n, "value": spell(v)} for n, v in variables.items() if v is not None],
        }
        if not event["adIdentifiers"] and not event["userData"]:
            raise invalid("gclid", "is empty, and nothing else tells the click or the person")
        return {name: value for name, value in event.items() if value or value == 0}

    def send(self, conversions: Sequence[Record]) -> Sequence[Answer]:
        return self.manager.upload("events:ingest", conversions)


class Members(MemberWriter):
    def __init__(self, description: Description, manager: DataManager, *, removes: bool) -> None:
        super().__init__(description, removes=removes)
        self._manager = manager
        if not removes and not manager.own.customer_match_terms_accepted:
            raise InvalidTask(
                "Google adds to a list only if you accept its Customer Match terms. If you do, set "
                "customer_match_terms_accepted in the channel."
            )

    def identifiers(self, record: Record) -> Member:
        """Consent is part of the link, so whoever withdraws it is first removed, and then not added again."""
        ids = {name: (record[name] or "").strip() for name in ("mobile_id", "user_id") if name in record}
        return people.identifiers(record) | ids | _consents(record)

    def send(self, members: Sequence[Member], *, remove: bool = False) -> list[Answer]:
        terms = {} if remove else {"termsOfService": {"customerMatchTermsOfServiceStatus": "ACCEPTED"}}
        call = f"audienceMembers:{'remove' if remove else 'ingest'}"
        answers = answered(
            [_entry(each, remove) for each in members], lambda due: self._manager.upload(call, due, **terms)
        )
        done = (Answer("removed") if remove else Answer("created", link_to(member)) for member in members)
        return [sent if answer.effect == "created" else answer for answer, sent in zip(answers, done, strict=True)]


def _entry(member: Member, remove: bool) -> Record | Answer:
    ways = {
        "userData": _user_data(member),
        "mobileData": "mobile_id" in member and {"mobileIds": [member["mobile_id"]]},
        "userIdData": _renamed(member, {"user_id": "userId"}),
    }
    if not (entry := {way: data for way, data in ways.items() if data}):
        return Answer("refused", refusal=NOBODY)
    if len(entry) > 1:
        return refused(
            "A list knows people in one way. Map contact details, mobile_id or user_id, and not two of them."
        )
    if remove:
        return entry
    if denied := [name for name in _CONSENTS if member.get(name) == "CONSENT_DENIED"]:
        return refused(f"{denied[0]} is false, so this person is not in the list.", denied[0])
    return entry | ({"consent": consent} if (consent := _renamed(member, _CONSENTS)) else {})
