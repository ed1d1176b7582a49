"""The order in which a run takes its tables."""

from hypothesis import given
from hypothesis import strategies as st

from syncline_common.stores.run_models import Counts, Status
from syncline_common.tables.order import POSTPONED, STUCK, WAITING, Result, Table, advance, parents_first, total
from syncline_common.tables.parts import table_task_id

NAMES = st.sampled_from("abcdefg")
GRAPHS = st.dictionaries(NAMES, st.dictionaries(NAMES, st.booleans(), max_size=3)).map(
    lambda some: {name: some.get(name, {}) for name in "abcdefg"}
)


def above(parents, name, only_required=False):
    found, coming = set(), [name]
    while coming:
        new = {it for it, must in parents[coming.pop()].items() if must or not only_required} - found
        found |= new
        coming += new
    return found


def played(parents, outcomes):
    """The passes in the order in which they become ready, as lists of those that run side by side."""
    tables = [Table(name=name, parents=list(parents[name]), removes=True) for name in parents_first(parents)]
    begun, waves = {}, []
    while not (progress := advance(tables, begun)).done:
        assert progress.ready, "it neither ends nor goes on"
        waves.append({part.place(table.name): part for table, part in progress.ready})
        begun |= {place: outcomes(place) for place in waves[-1]}
    return waves


@given(GRAPHS)
def test_a_parent_comes_first_unless_both_are_in_a_cycle_which_is_cut_at_a_nullable_reference(parents):
    order = parents_first(parents)
    assert sorted(order) == sorted(parents)
    for name in parents:
        for parent, required in parents[name].items():
            if name not in above(parents, parent, only_required=required):
                assert order.index(parent) < order.index(name)


@given(GRAPHS, st.randoms(use_true_random=False))
def test_every_run_ends_and_removes_only_after_the_writes_and_from_children_first(parents, random):
    def outcome(_):
        left = {name: random.randint(0, 1) for name in (WAITING, STUCK, POSTPONED)}
        return Result(random.choice([Status.SUCCESS] * 6 + [Status.FAILED]), finish=left)

    waves, order = played(parents, outcome), parents_first(parents)
    wave_of = {place: number for number, wave in enumerate(waves) for place in wave}
    for place, number in wave_of.items():
        for other, its in wave_of.items():
            refers = other[2] in parents[place[2]] and order.index(other[2]) < order.index(place[2])
            if place[0] < other[0] or (place[0] == other[0] and place[1] + other[1] == "+-"):
                assert number < its
            elif place[:2] == other[:2] and refers:
                assert its < number if place[1] == "+" else number < its


def test_records_are_written_unchecked_only_if_none_of_them_could_be_an_orphan():
    parents = {"a": {"b": False}, "b": {"a": True}}
    stuck = Result(Status.SUCCESS, finish={WAITING: 2, STUCK: 2})

    def unchecked(of_a):
        waves = played(parents, lambda place: of_a if place.endswith("a") else stuck)
        return [place for wave in waves for place, part in wave.items() if part.unchecked]

    assert unchecked(stuck) == ["3+a", "3+b"]
    assert unchecked(Result(Status.SUCCESS, finish={WAITING: 2, STUCK: 1})) == []
    assert unchecked(Result(Status.PARTIAL_SUCCESS, Counts(failed=1))) == []


def test_a_chain_of_thousands_of_tables_is_ordered():
    assert parents_first({f"t{n}": {f"t{n + 1}": True} if n < 4999 else {} for n in range(5000)})[0] == "t4999"


def test_a_later_pass_does_not_count_a_record_again():
    passes = [Counts(read=5, created=2, neutral=2, failed=1), Counts(read=5, removed=1, neutral=4, failed=1)]
    together = total([Result(Status.PARTIAL_SUCCESS, counts) for counts in passes])
    assert together == Counts(read=5, created=2, removed=1, neutral=2, failed=1)


def test_names_that_an_id_cannot_hold_stay_apart():
    ids = {table_task_id("copy", name) for name in ("a b", "a_b", "a/b", "x" * 200, "x" * 201)}
    assert len(ids) == 5 and "copy.a_b" in ids and max(map(len, ids)) == 100
