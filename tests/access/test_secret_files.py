import pytest

from syncline_common.security.policy.policy import Denied
from syncline_connectors.errors import ConnectionFailed
from syncline_executor.host.stored import load_channel
from tests.scheduler.shop import apply, get
from tests.servers.settings import deployed

FROM_FILE = {"secret_file": "shop-url"}


@pytest.fixture
def mount(tmp_path):
    def mount(content, workspace="default"):
        (tmp_path / workspace).mkdir(exist_ok=True)
        (tmp_path / workspace / "shop-url").write_bytes(content)
        return deployed(secrets_folder=tmp_path)

    return mount


async def load(runtime, policy):
    uid = (await runtime.db.channels.find_one())["_id"]
    return load_channel(runtime.db.delegate, runtime.vault, policy, "default", uid, "production")


async def test_the_executor_reads_the_file_anew_for_each_run(client, runtime, mount, postgres_url):
    await apply(client, channels=[{"id": "shop", "type": "postgres", "url": FROM_FILE}])
    assert (await get(client, "/v1/channels/shop"))["settings"] == {"url": FROM_FILE}

    with pytest.raises(ConnectionFailed, match=r"url.*secret file") as refusal:
        await load(runtime, mount(b"canary/p@ss"))
    assert "canary" not in str(refusal.value)
    with (await load(runtime, mount(f"{postgres_url}\n".encode()))).connect() as connection:
        connection.test()


@pytest.mark.parametrize(
    "reference", [{"secret_file": "../other/url"}, {"secret_file": 7}, {"secret_file": ""}, FROM_FILE | {"x": 1}]
)
async def test_a_wrong_reference_is_refused_on_saving(client, reference):
    [fault] = (await apply(client, channels=[{"id": "a", "type": "postgres", "url": reference}], expect=422))["errors"]
    assert fault["path"][:3] == ["channels", "a", "url"]
    assert "secret_file" in fault["message"]


@pytest.mark.parametrize(
    ("content", "workspace", "message"),
    [(b"x", "other", "No such file"), (b"\n", "default", "must hold"), (b"\xff", "default", "not UTF-8")],
)
def test_a_secret_file_that_cannot_be_used_is_named(mount, content, workspace, message):
    with pytest.raises(Denied, match=f"default/shop-url.*{message}"):
        mount(content, workspace).read_secret("shop-url")


async def test_what_a_file_holds_is_a_secret_in_any_setting(client, runtime, mount):
    objects = {"items": {"list": {"get": "/items", "params": {"sig": FROM_FILE}}}}
    await apply(client, channels=[{"id": "api", "type": "rest", "url": "https://shop.example", "objects": objects}])
    assert (await get(client, "/v1/channels/api"))["settings"]["objects"] == objects
    assert (await load(runtime, mount(b"canary/p@ss"))).secrets == ["canary/p@ss"]
