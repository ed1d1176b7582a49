from syncline.project.watching import Watcher


def test_a_change_is_reported_once_and_only_when_it_has_come_to_rest(tmp_path):
    (tmp_path / "tasks").mkdir()
    watcher = Watcher(tmp_path)
    for unwatched in ("notes.txt", "tasks/.a.yaml.swp"):
        (tmp_path / unwatched).touch()
    assert [watcher.has_settled_anew() for _ in range(2)] == [False, False]
    for name in ("tasks/a.yaml", ".env"):
        (tmp_path / name).write_text("half")
        assert not watcher.has_settled_anew()
        (tmp_path / name).write_text("the whole")
        assert [watcher.has_settled_anew() for _ in range(3)] == [False, True, False]
