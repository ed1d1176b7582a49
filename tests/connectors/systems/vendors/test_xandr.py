from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from syncline_common.specs.destination import Destination
from syncline_connectors.conformance import WriteOnlyConformance, effects
from syncline_connectors.errors import ConnectionFailed, InvalidTask, UnreadableSource
from syncline_connectors.fields import Field
from syncline_connectors.systems.xandr import entities
from syncline_connectors.systems.xandr.segment_users import Member, outcomes
from tests.connectors.business.suite import TEXTS, SystemConformance
from tests.connectors.examples import LOGIN
from tests.connectors.page_examples import install
from tests.connectors.ready_reports import ReadyReportConformance
from tests.servers.rest_shop import Reply, running_shop
from tests.servers.xandr import SEGMENT_FILE, Xandr, error, ok

EXAMPLES = [("xandr", {"url": "http://SERVER", **LOGIN})]
A, B, C = ReadyReportConformance.days
INTERVAL = {"id": 5, "start_date": "2026-05-01 00:00:00", "daily_budget": 10, "enable_pacing": True}


@pytest.fixture
def system():
    with running_shop(Xandr()) as running:
        running.add("segment", code="buyers")
        running.publish("", {(A, 1): 1})
        yield running


def users(*ids, segment=1, **more):
    return pa.table({"user_id": list(map(str, ids)), "segment_id": [segment] * len(ids)} | more)


class TestReports(ReadyReportConformance):
    types = ["xandr"]
    figures = {
        f"{of}_report": "clicks"
        for of in ("line_item", "creative", "placement", "monetize_line_item", "monetize_placement")
    }


class TestEntities(SystemConformance):
    """Line items and segments differ only in their fields, so the suite's own object runs the same code."""

    types = ["xandr"]
    tells = frozenset({"required"})
    samples = {kind: SystemConformance.samples[kind] for kind in ("integer", "decimal", "boolean", "timestamp")}
    samples |= {"text": TEXTS, "json": ['{"w": 1}', '[{"id": 2}]', "[]"]}

    @pytest.fixture(autouse=True)
    def things(self, monkeypatch):
        fields = [Field(name="id", kind="integer", writable=False), Field(name="code", required=True)]
        fields += [Field(name="quantity", kind="integer"), *(Field(name=f"a_{k}", kind=k) for k in self.samples)]
        monkeypatch.setattr(entities, "ENTITIES", [entities.Entity("things", "thing", fields)])


class TestSegmentUsers(WriteOnlyConformance):
    types, name = ["xandr"], "segment_users"
    codes, refused_code = ["1", "22", "333", "18446744073709551615"], "4;1:0\n5"

    def rows(self, codes):
        return users(*codes)

    @pytest.fixture
    def received(self, system):
        return lambda: [user for user, _ in system.members]


def test_examples_on_its_page_run_and_traces_show_no_user(bench, system):
    install(bench, "xandr.md", system)
    item = system.add("line-item", advertiser_id=7, state="active", budget_intervals=[INTERVAL])
    bench.file("id,state,daily_budget", f"{item['id']},inactive,12.50", name="line-items.csv")
    bench.shop.run("create table buyers (id int, xandr_id text); insert into buyers values (1, '5727816213491965430')")
    system.add("segment", id=4200)
    done = [bench.did(task) for task in ("xandr-line-items", "xandr-budgets", "xandr-buyers")]
    assert done == [{"created": 1}, {"modified": 1}, {"created": 1}]
    item = system.objects["line-item"][str(item["id"])]
    assert (item["state"], item["budget_intervals"]) == ("inactive", [INTERVAL | {"daily_budget": Decimal("12.5")}])
    assert system.members == {("5727816213491965430", 4200): 0}
    bench.shop.run("update buyers set xandr_id = '8802117132500293405'")
    assert (bench.did("xandr-buyers"), list(system.members)) == ({"modified": 1}, [("8802117132500293405", 4200)])
    traces = str(list(bench.db.traces.find({"workspace": bench.workspace}))) + str(bench.traces("xandr-buyers"))
    assert "masked:" in traces
    assert "57278162" not in traces
    assert "88021171" not in traces


def test_recent_days_are_in_the_members_time_zone_and_old_ones_in_utc(system, report_of):
    today = datetime.now(UTC).date()
    old, recent = today - timedelta(105), today - timedelta(90)
    system.publish("", {(old, 1): 1, (recent, 1): 2})
    rows, _ = report_of("line_item_report", old, recent)
    assert [(row["day"], row["timezone"]) for row in rows] == [(old, "UTC"), (recent, "Europe/Amsterdam")]
    assert ([job["timezone"] for job in system.jobs], rows[0]["cost"]) == (
        ["UTC", "Europe/Amsterdam"],
        Decimal("0.290001"),
    )
    assert report_of("line_item_report", recent, recent, timezone="Asia/Tokyo")[0][0]["timezone"] == "Asia/Tokyo"


def test_session_that_has_ended_is_renewed_and_a_limit_is_waited_for(connection, system, waits):
    system.logins += 1
    system.on("GET /user", Reply(503, {}, {"x-ratelimit-code": "503", "retry-after": "7"}), times=5)
    connection.test()
    assert (system.logins, waits) == (3, [7] * 5)


def test_wrong_password_fails_the_connection(connect):
    with pytest.raises(ConnectionFailed, match="No match"):
        connect(password="wrong-one")


@pytest.mark.parametrize(
    ("call", "reply"),
    [
        ("POST /report", error("UNAUTH", "not for you")),
        ("GET /report", ok(execution_status="error", why="not for you")),
        ("GET /report-download", error("SYNTAX", "not for you")),
    ],
)
def test_error_that_comes_with_a_200_is_no_empty_report(system, report_of, call, reply):
    system.on(call, reply)
    with pytest.raises(UnreadableSource, match="not for you"):
        report_of("line_item_report")


def test_budget_goes_where_the_line_item_keeps_it(system, writing, rows):
    links = [str(system.add("line-item", advertiser_id=7, budget_intervals=[INTERVAL] * n)["id"]) for n in range(3)]
    writer, budget = writing("line_items", "id"), {"daily_budget": "20", "end_date": datetime(2026, 6, 30, 23, 59, 59)}
    assert effects(writer.update(links, pa.Table.from_pylist([budget] * 3))) == ["modified", "modified", "refused"]
    assert effects(writer.update(links[:2], pa.Table.from_pylist([budget] * 2))) == ["equal", "equal"]
    new = {"advertiser_id": 7, "name": "June", "insertion_orders": '[{"id": 3}]'} | budget
    assert effects(writer.create(pa.Table.from_pylist([new]), ["a"])) == ["created"]
    sent = {"daily_budget": 20, "end_date": "2026-06-30 23:59:59"}
    held = [item["budget_intervals"] for item in system.objects["line-item"].values()]
    assert held == [[], [INTERVAL | sent], [INTERVAL] * 2, [sent]]
    assert [row["daily_budget"] for row in rows("line_items")] == [20, 20, None, 20]
    assert effects(writer.delete(links[:1])) == ["removed"]


def test_lists_and_searches_go_past_the_first_hundred(system, rows, writing):
    for number in range(150):
        system.add("segment", code=f"s{number}")
    assert (len(rows("segments")), writing("segments", "code").find(pa.table({"code": ["S149"]}))) == (151, [["151"]])


def test_each_user_gets_its_answer_although_the_log_names_only_some(system, writing, waits):
    system.unknown_users, system.log_lines = {"2", "3", "4"}, 2
    answers = writing("segment_users").create(users(1, 2, 3, 4, 5, 5), "abcdef")
    assert effects(answers) == ["created", "refused", "refused", "refused", "created", "created"]
    assert (answers[1].refusal.field, len(system.jobs), max(waits) > 30) == ("user_id", 2, True)


def test_user_that_no_log_tells_about_is_not_counted_as_sent(system, writing):
    system.unknown_users, system.log_lines = {"2"}, 0
    assert effects(writing("segment_users").create(users(1, 2), "ab")) == ["unconfirmed"] * 2


@pytest.mark.parametrize(
    ("counts", "expiration", "effect"),
    [
        ({"num_valid": 1, "num_invalid_user": 0}, 0, None),
        ({"num_valid": 0, "num_invalid_user": 0}, -1, "taken"),
        ({"num_valid": 0, "num_invalid_user": 1}, -1, None),
        ({"num_valid": 0, "num_valid_user": 0, "num_invalid_user": 2}, 0, "refused"),
        ({}, -1, None),
    ],
)
def test_counts_answer_for_lines_only_if_they_leave_no_doubt(counts, expiration, effect):
    told = outcomes(counts, {user: Member(user, None, 1, expiration) for user in "12"})
    assert [answer.effect if answer else "taken" for answer in told.values()] == ([effect] * 2 if effect else [])


def test_bad_segment_is_logged_once_and_fails_all_its_users(writing):
    answers = writing("segment_users").create(pa.concat_tables([users(1, 2, segment=9), users(3)]), "abc")
    assert [answer.refusal and answer.refusal.field for answer in answers] == ["segment_id", "segment_id", None]


def test_device_ids_carry_their_kind_and_one_that_opted_out_is_not_sent(system, writing):
    ids = ["958cba26-f338-43f3-8bb0-ed821582daae", "00000000-0000-0000-0000-000000000000", "958cba26-f338"]
    answers = writing("segment_users").create(users(*ids, device=["IDFA", "aaid", "tv"], expiration=[60] * 3), "abc")
    assert (effects(answers), system.members) == (["created", "refused", "refused"], {(f"{ids[0]}^3", 1): 60})


@pytest.mark.parametrize(
    ("call", "reply", "effect"),
    [
        ("POST /segment-upload", ok(status="ERROR", errors=["Member exceeds maximum allowed bytes per day"]), "unsent"),
        ("GET /batch-segment", ok(batch_segment_upload_job={"phase": "error"}), "unconfirmed"),
        ("GET /batch-segment", ok(batch_segment_upload_job={"phase": "processing"}), "unconfirmed"),
    ],
)
def test_upload_without_a_result_confirms_nobody(system, writing, call, reply, effect):
    system.on(call, reply)
    assert effects(writing("segment_users").create(users(1, 2), "ab")) == [effect] * 2


def test_what_the_members_format_cannot_say_is_refused(connect, system):
    destination = Destination(channel="c", object="segment_users")
    with pytest.raises(InvalidTask, match="segment_file"), connect(segment_file=None).writer(destination, []):
        pass
    with connect(segment_file=SEGMENT_FILE | {"fields": ["SEG_ID"]}).writer(destination, []) as writer:
        assert effects([*writer.create(users(1, value=[3]), "a"), *writer.delete(['["1","","1"]'])]) == ["refused"] * 2
    assert system.jobs == []
