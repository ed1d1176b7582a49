"""What `capture: log` goes with."""

import pytest
from pydantic import ValidationError

from syncline_common.specs.tables import Tables
from syncline_common.specs.transfer import Transfer
from syncline_connectors.registry import unsupported


def transfer(source=None, action="upsert", **keys):
    source = {"channel": "a", "object": "orders", "capture": "log"} | (source or {})
    destination = {"channel": "b", "object": "orders", "action": action}
    return Transfer.model_validate({"id": "t", "key": "id", "source": source, "destination": destination} | keys)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"source": {"object": None, "query": "select 1"}}, 'takes no "query"'),
        ({"source": {"cursor": {"field": "at"}}}, 'takes no "cursor"'),
        ({"source": {"consume": True}}, 'takes no "consume"'),
        ({"source": {"capture": None, "max_log_size": "1GB"}}, "goes with"),
        ({"source": {"max_log_size": "10"}}, "greater than or equal"),
        ({"action": "sync"}, "takes no capture"),
        ({"where": "region = {{ region }}"}, "no parameter in what is read"),
    ],
)
def test_capture_is_refused_where_it_cannot_work(keys, words):
    with pytest.raises(ValidationError, match=words):
        transfer(**keys)


def test_only_a_channel_with_a_log_takes_it_and_only_postgres_a_size():
    sized = transfer({"max_log_size": "2GB"})
    assert sized.source.max_log_size == 2 * 10**9 and not unsupported(sized, "postgres", "sqlite")
    assert list(unsupported(sized, "mysql", "sqlite")) == [("source", "max_log_size")]
    assert list(unsupported(transfer(), "sqlite", "sqlite")) == [("source", "capture")]


def test_a_table_with_its_own_cursor_is_left_out_of_its_tasks_capture():
    source = {"channel": "a", "objects": ["*"], "capture": "log", "max_log_size": "1GB"}
    own = {"events": {"source": {"cursor": {"field": "id"}}}}
    task = Tables.model_validate({"id": "t", "source": source, "destination": {"channel": "b"}, "objects": own})
    made = (task.transfer_of(name, name, task.objects.get(name), key=["id"]) for name in ("orders", "events"))
    assert [Transfer.model_validate(each).source.capture for each in made] == ["log", None]
