from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from pydantic import ValidationError

from syncline_common.specs.notifications import Rule
from syncline_scheduler.notify.occasions import digest_period, events_for, is_overdue, retry_delay
from syncline_scheduler.notify.settings import MailServer, NotifySettings

STATES = {"s": "success", "i": "success", "p": "partial_success", "f": "failure", "c": "connection_error"}


@pytest.mark.parametrize(
    ("wanted", "runs", "told"),
    [
        ("failure recovery", "sfffssf", "failure recovery failure"),
        ("failure", "cfcs", "failure"),
        ("failure connection_error", "ccffc", "connection_error failure connection_error"),
        ("connection_error", "fcc", "connection_error"),
        ("partial_success recovery", "ppps", "partial_success recovery"),
        ("failure recovery", "psfpps", "failure recovery"),
        ("success", "iissifi", "success success success success"),
        ("recovery", "sis", ""),
    ],
)
def test_a_state_is_told_when_it_begins(wanted, runs, told):
    events = [
        event
        for before, run in pairwise(f" {runs}")
        for event in events_for(wanted.split(), STATES.get(before), STATES[run], idle=run == "i", was_overdue=False)
    ]
    assert events == told.split()


@pytest.mark.parametrize(
    ("at", "now", "start", "end"),
    [
        ("08:00", "2027-01-10 06:59", "2027-01-08 07:00", "2027-01-09 07:00"),
        ("08:00", "2027-01-10 07:00", "2027-01-09 07:00", "2027-01-10 07:00"),
        ("08:00", "2027-03-28 12:00", "2027-03-27 07:00", "2027-03-28 06:00"),
        ("02:30", "2027-03-28 12:00", "2027-03-27 01:30", "2027-03-28 01:30"),
        ("02:30", "2027-10-31 01:45", "2027-10-30 00:30", "2027-10-31 00:30"),
    ],
)
def test_a_digest_follows_the_zones_clocks_and_leaves_no_gap(at, now, start, end):
    now, start, end = (datetime.fromisoformat(text).replace(tzinfo=UTC) for text in (now, start, end))
    assert digest_period(at, "Europe/Berlin", now) == (start, end)


def test_retries_slow_down_to_a_limit():
    assert [retry_delay(attempts) / timedelta(seconds=1) for attempts in (1, 2, 3, 500)] == [5, 10, 20, 900]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({}, 'give "email"'),
        ({"email": "a@example.com\r\nBcc: b@example.com"}, "one plain address"),
        ({"email": "a@example.com, b@example.com"}, "several as a list"),
        ({"email": "=?utf-8?q?a=0Ab?=@example.com"}, "one plain address"),
        ({"webhook": {"url": "ftp://example.com/canary"}}, "starts with https://"),
        ({"webhook": {"url": "https://example.com:99999/canary"}}, "starts with https://"),
        ({"email": "a@example.com", "digest_at": "09:00"}, 'needs "digest"'),
        ({"email": "a@example.com", "events": "digest", "digest_at": "24:00"}, "a time of day"),
    ],
)
def test_a_rule_that_could_not_act_is_refused(rule, message):
    with pytest.raises(ValidationError, match=message) as refusal:
        Rule.model_validate(rule)
    assert "canary" not in str(refusal.value)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("smtp://u:p%40@mail.test", MailServer("mail.test", 587, "starttls", "u", "p@")),
        ("smtps://mail.test", MailServer("mail.test", 465, "tls", None, None)),
        ("smtp://mail.test:2525?tls=off", MailServer("mail.test", 2525, "none", None, None)),
    ],
)
def test_the_mail_servers_url_says_how_it_is_secured(url, expected):
    assert MailServer.at(NotifySettings(smtp_url=url, smtp_from="a@example.com").smtp_url) == expected


@pytest.mark.parametrize("url", ["smtp://u:canary@mail.test?tls=off", "smtp://u:canary/x@mail.test", "canary"])
def test_a_wrong_or_unsafe_mail_url_is_refused_without_being_repeated(url):
    with pytest.raises(ValidationError) as refusal:
        NotifySettings(smtp_url=url, smtp_from="a@example.com")
    assert "canary" not in str(refusal.value)


@pytest.mark.parametrize(
    ("pauses", "awake"), [([], 10), ([(-5, -1)], 10), ([(-5, 3)], 7), ([(4, 8), (2, 6)], 4), ([(1, 9), (2, 3)], 2)]
)
def test_time_under_any_pause_is_left_out_once(pauses, awake):
    start, hour = datetime(2026, 3, 1, tzinfo=UTC), timedelta(hours=1)
    spans = [(start + first * hour, start + last * hour) for first, last in pauses]
    assert [is_overdue(start, limit * hour, spans, start + 10 * hour) for limit in (awake, awake + 1)] == [True, False]
