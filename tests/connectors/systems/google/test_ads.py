import hashlib
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from syncline_common.specs.destination import Destination
from syncline_common.specs.source import Source
from syncline_common.time import clock
from syncline_connectors.conformance import AppendConformance, ListConformance, WriteOnlyConformance, effects
from syncline_connectors.errors import ConnectionFailed, InvalidTask, QuotaExhausted
from syncline_connectors.systems.google_ads import data_manager
from syncline_connectors.systems.google_ads.reports import LISTS, REPORTS
from tests.connectors.examples import GOOGLE, SECRET
from tests.connectors.page_examples import install
from tests.connectors.ready_reports import ReadyReportConformance
from tests.servers.google import error
from tests.servers.google_ads import Ads, ads_error
from tests.servers.rest_shop import HANG_UP, Reply, running_shop

_ADDRESSES = {"url": "http://SERVER", "data_manager_url": "http://SERVER"}
EXAMPLES = [("google_ads", {"customer_id": 1234567890, "developer_token": SECRET, **_ADDRESSES, **GOOGLE})]
DAY, NOON = clock.now().date() - timedelta(days=3), datetime(2026, 5, 1, 12, tzinfo=UTC)


@pytest.fixture
def system():
    with running_shop(Ads()) as running:
        yield running


@pytest.fixture
def upload(connect, stack):
    def opened(**settings):
        destination = Destination(channel="c", object="conversions/555", action="append")
        writer = stack.enter_context(connect(**settings).writer(destination, []))
        return lambda *clicks: writer.append(clicked(clicks), list(map(str, range(len(clicks)))), [])

    return opened


def clicked(clicks):
    return pa.table({"gclid": pa.array(clicks, pa.string()), "timestamp": [NOON] * len(clicks)})


def hashed(text):
    return hashlib.sha256(text.encode()).hexdigest()


class TestReports(ReadyReportConformance):
    types = ["google_ads"]
    figures = {report.name: "clicks" for report in REPORTS} | {"campaigns": "budget", "budgets": "budget"}
    figures |= {"ad_groups": "cpc_bid", "keywords": "cpc_bid"}


class TestBudgets(ListConformance):
    types, name, match, field = ["google_ads"], "campaigns", "campaign_name", "budget"
    values, refused_value = ["0.29", "9007199254.74"], "0.001"

    @pytest.fixture
    def existing(self, system):
        names = ["A", "a", "it's \\') OR ('1"]
        return [system.item(number, name)["campaign"]["name"] for number, name in enumerate(names, 1)]


class TestConversions(AppendConformance):
    types, name, codes, refused_code = ["google_ads"], "conversions/555", ["a", "b", "Größe"], "invalid"
    rows = staticmethod(clicked)

    @pytest.fixture
    def received(self, system):
        return lambda: [each["adIdentifiers"]["gclid"] for each in system.conversions]


class TestAudiences(WriteOnlyConformance):
    types, name, codes, refused_code = ["google_ads"], "audiences/555", ["a", "b", "c", "Größe"], "stale"

    def rows(self, codes):
        return pa.table({"user_id": pa.array(codes, pa.string())})

    @pytest.fixture
    def received(self, system):
        return lambda: [each["userIdData"]["userId"] for each in system.members]


def test_examples_of_the_manual_run(bench, system, recent, monkeypatch):
    monkeypatch.setattr(data_manager, "FIRST_WAIT", 0)
    install(bench, "google-ads.md", system)
    system.publish("", {(recent, 1): 3, (recent, 2): 4}, costMicros="1230000")
    assert [bench.did(task) for task in ("ads-campaigns", "ads-devices")] == [{"created": 2}] * 2

    bench.file("campaign_name,budget,status", "Campaign 1,25.50,paused", "Campaign 2,4,Enabled", name="budgets.csv")
    assert bench.did("ads-budgets") == {"modified": 1, "neutral": 1}
    assert (system.items[1]["campaignBudget"]["amountMicros"], system.items[1]["campaign"]["status"]) == (
        "25500000",
        "PAUSED",
    )

    bench.shop.run("create table orders (id, gclid, paid_at, total, email, consents)")
    for id, click in enumerate(["a", "stale"]):
        bench.shop.run(
            f"insert into orders values ({id}, '{click}', '2026-05-01T14:00+02:00', 0, 'a@shop.example', true)"
        )
    run = bench.run("ads-conversions")
    assert (run.counts.created, [each["message"] for each in bench.listed(run)]) == (
        1,
        ["Google has dropped it: EXPIRED_CLICK."],
    )
    (sent,) = system.conversions
    assert (sent["eventTimestamp"], sent["conversionValue"]) == (NOON.isoformat(), 0)

    bench.shop.run("create table customers (id, email, consents)")
    bench.shop.run("insert into customers values (1, 'A@shop.example', true), (2, 'b@shop.example', true)")
    assert bench.did("ads-customers") == {"created": 2}
    bench.shop.run("delete from customers where id = 2; update customers set email = 'c@shop.example'")
    assert bench.did("ads-customers") == {"modified": 1, "removed": 1}
    assert system.members == [{"userData": {"userIdentifiers": [{"emailAddress": hashed("c@shop.example")}]}}]
    assert "shop.example" not in str(list(bench.db.traces.find({"workspace": bench.workspace})))


def test_a_member_shows_nowhere_even_if_the_match_is_not_personal(bench, system, monkeypatch):
    monkeypatch.setattr(data_manager, "FIRST_WAIT", 0)
    bench.channel("ads", "google_ads", **system.channel())
    bench.task(destination={"channel": "ads", "object": "audiences/555", "match": "country"}, on_missing="delete")
    bench.file("sku,country,mobile_id", "A,DE,quill-1", "B,NL,quill-2")
    assert bench.did() == {"created": 2}
    bench.file("sku,country,mobile_id", "A,DE,quill-1")
    system.on("POST /v1/audienceMembers:remove", error(400, "No quill-2."))
    previewed, run = bench.listed(bench.run(dry_run=True), "preview"), bench.run()
    assert (len(previewed), run.counts.failed) == (1, 1)
    assert "quill" not in str([previewed, bench.listed(run), run, bench.traces()])


def test_a_chunk_is_large_unless_the_task_says_otherwise_because_each_waits(bench, system):
    bench.channel("ads", "google_ads", **system.channel())
    bench.file("sku,user_id", *(f"{n},u{n}" for n in range(5001)))
    for size, chunks in (({}, 1), ({"chunk_size": 5000}, 2)):
        bench.task(destination={"channel": "ads", "object": "audiences/555", "match": "user_id"}, **size)
        assert bench.run(dry_run=True).chunks.completed == chunks


def test_money_is_exact_and_the_row_has_the_accounts_zone(system, report_of):
    system.publish("", {(DAY, 1): 3}, costMicros="9007199254740993")
    (row,), _ = report_of("campaign_report", DAY)
    assert (row["cost"], row["currency"], row["time_zone"]) == (Decimal("9007199254.740993"), "JPY", "Asia/Tokyo")


def test_query_has_googles_types_a_key_and_the_tasks_days(system, connection, report_of):
    system.publish("", {(DAY, 1): 3, (DAY - timedelta(days=1), 2): 4}, costMicros="2500000", averageCpc=833333.3)
    system.items[1]["campaign"]["name"] = "it's"
    fields = "segments.date, campaign.labels, metrics.clicks, metrics.cost_micros, metrics.average_cpc"
    query = f"SELECT {fields} FROM campaign WHERE campaign.name IN ({{{{ name }}}}, 'Campaign 2') ORDER BY campaign.id"
    (row,), reading = report_of(None, DAY, params={"name": "it's"}, query=query)
    assert list(row.values())[:5] == [DAY, None, 3, Decimal("2.5"), Decimal("0.833333")]
    assert reading.days == ("segments_date", DAY, DAY) and "metrics_cost" in row
    assert connection.default_key(Source(channel="c", query=query)) == ["segments_date", "campaign_resource_name"]


@pytest.mark.parametrize(
    ("rest", "sent", "whole_days"),
    [
        ("", " WHERE DAYS", True),
        (
            "\nwhere campaign.name = ' LIMIT segments.date'\norder by x",
            "\nwhere campaign.name = ' LIMIT segments.date' AND DAYS\norder by x",
            True,
        ),
        (" WHERE segments.date >= '{{ start_date }}'", f" WHERE segments.date >= '{DAY}'", False),
        (" LIMIT 5", " WHERE DAYS LIMIT 5", False),
    ],
)
def test_query_stands_for_the_tasks_days_only_if_it_gives_them_whole(system, report_of, rest, sent, whole_days):
    system.on("POST /v26/customers", Reply(200, {}))
    _, reading = report_of(None, DAY, query=(start := "SELECT segments.date FROM campaign") + rest)
    assert system.calls[-1].json["query"] == start + sent.replace("DAYS", f"segments.date BETWEEN '{DAY}' AND '{DAY}'")
    assert bool(reading.days) == whole_days


def test_figures_of_all_time_do_not_pass_for_those_of_the_tasks_days(report_of):
    with pytest.raises(InvalidTask, match="of all time"):
        report_of(None, DAY, query="SELECT campaign.id, metrics.clicks FROM campaign")


def test_only_amounts_are_taken_for_micros(connection):
    fields = "metrics.cost_per_conversion, metrics.cost_per_conversion_p_value, metrics.average_page_views"
    columns = connection.report_for(Source(channel="c", query=f"SELECT {fields} FROM campaign")).columns
    assert [column.kind for column in columns] == ["decimal", "float", "float", "text"]


def test_name_with_a_control_character_is_not_found_and_spoils_no_search(system, writing):
    system.item(1)
    writer = writing("campaigns", "campaign_name", action="update")
    assert writer.find(pa.table({"campaign_name": ["a\0", "Campaign 1"]})) == [[], ["1"]]
    assert "\0" not in system.calls[-1].json["query"]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT * FROM campaign", "not GAQL"),
        ("SELECT campaign.title FROM campaign", "campaign.title, which Google Ads v26 does not have"),
        ("SELECT campaign.id FROM campaign WHERE so what", r"unexpected input \(UNEXPECTED_INPUT\)"),
    ],
)
def test_wrong_query_is_explained(rows, query, message):
    with pytest.raises(InvalidTask, match=message):
        rows(query=query)


def test_denial_delay_and_quota_each_get_their_own_response(system, connect, connection, waits):
    def exhausted(seconds):
        details = {"quotaErrorDetails": {"retryDelay": f"{seconds}s"}}
        return ads_error(429, {"quotaError": "RESOURCE_EXHAUSTED"}, "Too many requests.", details=details)

    with pytest.raises(ConnectionFailed, match="USER_PERMISSION_DENIED"):
        connect(login_customer_id=None).test()
    system.on("POST /v26", exhausted(30), times=1)
    connection.test()
    assert waits == [30]
    system.on("POST /v26", exhausted(40_000))
    with pytest.raises(QuotaExhausted):
        connection.test()


@pytest.mark.parametrize("report", LISTS, ids=lambda report: report.name)
def test_each_list_is_changed_by_its_key_and_what_is_removed_is_absent(system, writing, rows, report):
    system.item(1), system.item(2)
    change = {"budget": ["2"] * 2} if report.name == "budgets" else {"status": ["paused"] * 2}
    writer, key = (
        writing(report.name, *report.key, action="update"),
        [{n: row[n] for n in report.key} for row in rows(report.name)],
    )
    links = [link for (link,) in writer.find(pa.Table.from_pylist(key))]
    system.items[2]["campaign"]["status"] = system.items[2]["campaignBudget"]["status"] = "REMOVED"
    assert effects(writer.update(links, pa.table(change))) == ["modified", "absent"]
    assert [row[next(iter(change))] for row in rows(report.name)] in (["PAUSED"], [2])


def test_empty_bid_is_cleared_but_no_cell_removes_anything_or_changes_a_shared_budget(system, writing):
    system.item(1), system.item(2)["campaignBudget"].update(explicitlyShared=True)
    keywords, campaigns = (writing(name, action="update") for name in ("keywords", "campaigns"))
    assert effects(keywords.update(['["1","7"]'], pa.table({"cpc_bid": pa.nulls(1, pa.string())}))) == ["modified"]
    assert "cpcBidMicros" not in system.items[1]["adGroupCriterion"]
    changes = pa.table({"status": ["REMOVED", "ENABLED", "ENABLED"], "budget": ["1", None, "5"]})
    assert [each.refusal.field for each in campaigns.update(["1", "1", "2"], changes)] == ["status", "budget", "budget"]
    assert len(system.received("POST /v26/customers/1234567890/googleAds:mutate")) == 1


def test_failures_by_index_and_later_reach_their_own_records_across_requests(system, upload, waits):
    system.polls_until_processed = 2
    answers = upload()("invalid", "stale", *["a"] * 1998, "b", "invalid", "stale", None)
    assert effects(answers) == ["refused"] * 2 + ["created"] * 1999 + ["refused"] * 3
    assert ["INVALID_FORMAT" in answers[0].refusal.message, "EXPIRED_CLICK" in answers[1].refusal.message] == [True] * 2
    assert (len(system.conversions), waits) == (1999, [1800, 300, 300])


def test_conversion_whose_answer_was_lost_counts_once(system, upload):
    send = upload()
    system.on("POST /v1/events", lambda call: system.properly(call) and HANG_UP, times=1)
    assert [effects(send("a", "b")) for _ in range(2)] == [["unconfirmed"] * 2, ["created"] * 2]
    assert len(system.conversions) == 2


def test_upload_that_is_not_processed_in_time_is_unconfirmed_and_is_asked_for_again_not_sent_again(
    system, upload, waits
):
    send, system.polls_until_processed = upload(processing_timeout="31m"), 2
    assert "Raise processing_timeout" in send("a", "stale")[0].refusal.message
    system.on("GET /v1/requestStatus", error(403, "Denied."), times=1)
    assert [effects(send("a", "stale")) for _ in range(2)] == [["unconfirmed"] * 2, ["created", "refused"]]
    assert (len(system.requests), sum(waits)) == (1, 1860)


def test_no_record_counts_as_sent_if_google_does_not_say_which_it_dropped(system, upload):
    send, system.tells_indices = upload(), False
    assert [effects(send("a", "stale")) for _ in range(2)] == [["unconfirmed"] * 2] * 2
    assert (effects(upload()("stale")), len(system.requests)) == (["refused"], 2)


def test_without_waiting_only_invalid_records_fail(system, upload):
    assert effects(upload(wait_for_processing=False)("invalid", "stale")) == ["refused", "created"]
    assert not system.received("GET /v1/requestStatus")


def test_wrong_destination_fails_the_task_and_no_record(writing):
    with pytest.raises(InvalidTask, match="product_destination_id"):
        writing("conversions/556", action="append").append(clicked(["a"]), ["1"], [])


def test_whoever_withdraws_consent_leaves_the_list_and_half_an_address_is_not_sent(system, writing):
    person = {"first_name": "Ann", "last_name": "Lee", "country": "de", "zip": "10115", "ad_user_data": True}
    writer = writing("audiences/555", "email")
    ann, nobody = writer.create(pa.Table.from_pylist([person, person | {"zip": None}]), ["", ""])
    address = {"givenName": hashed("ann"), "familyName": hashed("lee"), "regionCode": "DE", "postalCode": "10115"}
    assert (nobody.effect, system.members) == ("refused", [{"userData": {"userIdentifiers": [{"address": address}]}}])
    (answer,) = writer.update([ann.link], pa.table({"ad_user_data": [False]}))
    assert (answer.refusal.field, system.members) == ("ad_user_data", [])


def test_terms_are_never_accepted_on_the_users_behalf(connect):
    connection = connect(customer_match_terms_accepted=False)
    with (
        pytest.raises(InvalidTask, match="terms"),
        connection.writer(Destination(channel="c", object="audiences/555"), []),
    ):
        pass
