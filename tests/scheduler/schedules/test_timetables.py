from collections import Counter
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from syncline_common.specs.basics import TaskBasics
from syncline_common.specs.times import Window
from syncline_common.specs.workspace import WorkspaceSpec
from syncline_scheduler.catalog.checks import check_project
from syncline_scheduler.catalog.models import Project
from syncline_scheduler.schedules.timetables import short_months, timetable_of
from tests.scheduler.shop import PRICES, SHOP, SUPPLIER

BERLIN = WorkspaceSpec(timezone="Europe/Berlin")
NOON = datetime(2027, 3, 1, 12, tzinfo=UTC)
SECOND = timedelta(seconds=1)


def timetable(schedule, workspace=BERLIN, task="prices"):
    return timetable_of(TaskBasics(id=task, schedule=schedule).schedule, task, workspace)


def slots(schedule, start, end):
    table, found = timetable(schedule), [datetime.fromisoformat(start)]
    while (slot := table.next_slot(found[-1], found[-1])) < datetime.fromisoformat(end):
        found.append(slot)
    return [f"{slot.astimezone(ZoneInfo(table.zone)):%H:%M %Z}" for slot in found[1:]]


def faults(*tasks, workspace=None):
    project = Project(workspace=workspace, channels=[SUPPLIER, SHOP], tasks=[PRICES | task for task in tasks])
    return [f"{'.'.join(map(str, fault.path))}: {fault.message}" for fault in check_project(project).faults]


@pytest.mark.parametrize(
    ("schedule", "line"),
    [
        ("hourly", "0 * * * *"),
        ("daily", "0 0 * * *"),
        ("weekly", "0 0 * * 1"),
        ("monthly", "0 0 1 * *"),
        ({"hourly": 15}, "15 * * * *"),
        ({"daily": "8:05"}, "5 8 * * *"),
        ({"weekly": "sunday"}, "0 0 * * 0"),
        ({"weekly": "Thu, mon 18:30"}, "30 18 * * 1,4"),
        ({"monthly": 15}, "0 0 15 * *"),
        ({"monthly": "01,last 23:59"}, "59 23 1,L * *"),
        ({"cron": " 0  8 * * MON "}, "0 8 * * MON"),
    ],
)
def test_a_calendar_schedule_is_a_cron_line_and_survives_being_stored(schedule, line):
    assert (timetable(schedule).cron, timetable(schedule).zone) == (line, "Europe/Berlin")
    spec = TaskBasics(id="a", schedule=schedule, not_before="2027-01-31")
    assert TaskBasics.model_validate_json(spec.model_dump_json(exclude_unset=True)) == spec


def test_a_time_that_the_clocks_skip_runs_once_at_three():
    assert slots({"cron": "30 2 * * *"}, "2027-03-27T23:00Z", "2027-03-28T22:00Z") == ["03:00 CEST"]


def test_in_the_repeated_hour_a_daily_task_runs_once_and_an_hourly_one_twice():
    night = ("2027-10-30T23:45Z", "2027-10-31T03:00Z")
    assert slots({"cron": "30 2 * * *"}, *night) == ["02:30 CEST"]
    assert slots({"cron": "30 * * * *"}, *night) == ["02:30 CEST", "02:30 CET", "03:30 CET"]
    assert slots({"daily": "02:30"}, "2027-10-31T01:10Z", night[1]) == []


@pytest.mark.parametrize(("late", "following"), [(0, 60), (59, 60), (60, 120), (6 * 3600 + 1, 6 * 3600 + 60)])
def test_the_next_slot_is_in_step_and_in_the_future(late, following):
    assert timetable({"every": "1m"}).next_slot(NOON, NOON + late * SECOND) == NOON + following * SECOND


@given(
    st.sampled_from([{"every": "47m"}, {"cron": "30 2 * * *"}, {"cron": "*/20 * * * *"}, {"cron": "0,30 1-3 * * *"}]),
    st.sampled_from([datetime(2027, 3, 27, tzinfo=UTC), datetime(2027, 10, 30, tzinfo=UTC)]),
    st.integers(0, 3 * 24 * 12),
)
def test_the_latest_slot_is_the_one_that_stepping_through_all_of_them_reaches(schedule, start, steps):
    table = timetable(schedule)
    first = latest = table.first_slot(start, None)
    now = first + steps * timedelta(minutes=5)
    while (following := table.next_slot(latest, latest)) <= now:
        latest = following
    assert table.latest_slot(first, now) == latest


def test_nightly_tasks_are_spread_over_the_night_and_around_the_maintenance_window():
    workspace = WorkspaceSpec(maintenance_window={"start": "00:55", "end": "02:00"})
    lines = [timetable("nightly", workspace, f"task-{number}").cron.split() for number in range(500)]
    times = Counter(time(int(line[1]), int(line[0])) for line in lines)
    assert [at for at in times if at >= time(5) or time(0, 55) <= at < time(2)] == []
    assert max(times.values()) <= 10
    assert timetable({"nightly": True, "timezone": "Asia/Tokyo"}).zone == "Asia/Tokyo"


@pytest.mark.parametrize(
    ("start", "end", "due", "starts"),
    [
        ("00:55", "02:00", "2027-01-05T00:54:59+01:00", "2027-01-05T00:54:59+01:00"),
        ("00:55", "02:00", "2027-01-05T00:55:00+01:00", "2027-01-05T02:00+01:00"),
        ("23:00", "01:00", "2027-01-05T23:30:30+01:00", "2027-01-06T01:00+01:00"),
        ("23:00", "01:00", "2027-01-05T12:00+01:00", "2027-01-05T12:00+01:00"),
        ("01:00", "02:30", "2027-03-28T01:30+01:00", "2027-03-28T03:00+02:00"),
    ],
)
def test_the_maintenance_window_follows_the_clock_on_the_wall(start, end, due, starts):
    window = Window(start=start, end=end)
    assert window.first_outside(datetime.fromisoformat(due), "Europe/Berlin") == datetime.fromisoformat(starts)


def test_a_day_that_some_months_lack_draws_a_warning_that_offers_the_last_day():
    assert '{cron: "0 3 L * *"}' in short_months(timetable({"cron": "0 3 31 * *"}))
    assert "day 29" in short_months(timetable({"monthly": 29}))
    for sound in ("0 3 31 1,3 *", "0 3 L * *", "0 3 28 * *", "0 3 1,31 * *", "0 3 31 * 1"):
        assert short_months(timetable({"cron": sound})) is None


@pytest.mark.parametrize(
    ("edit", "told"),
    [
        ({"schedule": {"cron": "0 3 30 2 *"}}, "schedule.cron: this cron line can never run: none of its months has"),
        ({"schedule": {"cron": "61 * * * *"}}, "its minute is not valid"),
        ({"schedule": {"cron": "0 0 */31 2 1#2"}}, "no date fits"),
        ({"schedule": {"cron": "0 0 * * 1#2,5L/2"}}, "can never run"),
        ({"schedule": {"cron": "* * * * * *"}}, "five fields"),
        ({"schedule": {"cron": "0 8 * * *", "timezone": "Berlin"}}, 'schedule.timezone: "Berlin" is not a time zone'),
        ({"schedule": {"every": "999ms"}}, "at least 1s"),
        ({"schedule": {"every": "1h", "timezone": "UTC"}}, "Remove timezone"),
        ({"schedule": {"daily": "08:00", "hourly": 5}}, "has hourly and daily"),
        ({"schedule": {"dayly": "08:00"}}, 'Did you mean "daily"?'),
        ({"schedule": {"daily": "24:00"}}, "schedule.daily: write a time of day"),
        ({"schedule": {"daily": 480}}, "in quotes"),
        ({"schedule": {"hourly": 60}}, "59"),
        ({"schedule": {"weekly": "someday 08:00"}}, "schedule.weekly: write days of the week"),
        ({"schedule": {"monthly": "32 08:00"}}, "schedule.monthly: write days from 1 to 31"),
        ({"schedule": {}}, "say when it runs"),
        ({"schedule": "often"}, "'nightly'"),
        ({"not_before": "03/04/2027"}, "not_before: write a date"),
        ({"not_before": 20270304}, "not_before: write a date"),
        ({"not_before": "2027-02-30"}, "no such date"),
        ({"not_before": "9999-12-31"}, "the year must be"),
        ({"timeout": "0s"}, "at least 1s"),
        ({"resource_size": 3}, "one of 0, 1, 2, 4"),
        ({"depends_on": "prizes"}, 'depends_on: there is no task "prizes"'),
        ({"depends_on": "prices"}, "prices → prices"),
    ],
)
def test_bad_input_is_refused_with_its_place_and_cause(edit, told):
    (fault,) = faults(edit)
    assert told in fault


def test_a_cycle_of_dependencies_is_named_in_its_order():
    (fault,) = faults(*({"id": name, "depends_on": other} for name, other in ("ab", "bc", "ca", "da")))
    assert any(cycle in fault for cycle in ("a → b → c → a", "b → c → a → b", "c → a → b → c"))


def test_an_empty_maintenance_window_is_refused():
    (fault,) = faults(workspace={"maintenance_window": {"start": "01:00", "end": "1:00"}})
    assert "must differ" in fault


@given(st.lists(st.text("*/,-#LW01257", min_size=1, max_size=4) | st.just("*"), min_size=5, max_size=5))
def test_a_cron_line_is_refused_or_has_a_next_slot(fields):
    try:
        table = timetable({"cron": " ".join(fields)})
    except ValidationError:
        return
    assert table.first_slot(NOON, None) > NOON
