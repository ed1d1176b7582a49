from syncline_common.stores.run_models import VERIFIED


def verify(bench, **options):
    return _ended(bench.run(purpose="verify", dry_run=True, full=True, **options))


def repair(bench, **options):
    return _ended(bench.run(purpose="verify", full=True, **options))


def found(run):
    """The verification's counts that are not zero."""
    return {name: count for name in VERIFIED if (count := getattr(run.counts, name))}


def wrote(run):
    return run.counts.model_dump(include={"created", "modified", "removed", "failed"}, exclude_defaults=True)


def listed(bench, run):
    """By key: the kind, and each field with what was expected and what was found."""
    return {
        each["key"]: (each["kind"], *((it["field"], it["expected"], it["found"]) for it in each["fields"]))
        for each in bench.listed(run, "differences")
    }


def _ended(run):
    assert run.error is None, run.error
    return run
