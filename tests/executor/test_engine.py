import duckdb
import pytest

from syncline_executor.engine import make_room_for, open_engine, scalar


@pytest.mark.parametrize(("memory", "cores", "threads"), [("200MB", 64, 4), ("800MB", 8, 8), ("20MB", 8, 1)])
def test_many_cores_do_not_use_up_the_memory_limit(tmp_path, monkeypatch, memory, cores, threads):
    monkeypatch.setattr("os.cpu_count", lambda: cores)
    with open_engine(tmp_path, memory) as engine:
        assert scalar(engine, "SELECT current_setting('threads')") == threads


def test_a_wide_source_gets_room_for_its_expressions(tmp_path):
    texts = ", ".join(f"rtrim(rtrim(n || '.{column}', '0'), '.')" for column in range(1000))
    query = f"SELECT count(DISTINCT concat({texts})) FROM range(2048) AS numbers (n)"
    with open_engine(tmp_path, "20MB") as engine:
        with pytest.raises(duckdb.OutOfMemoryException):
            scalar(engine, query)
        make_room_for(engine, 1000, "20MB")
        assert scalar(engine, query) == 2048
        with pytest.raises(duckdb.Error, match="locked"):
            engine.execute("SET allowed_configs = ['enable_external_access']")
