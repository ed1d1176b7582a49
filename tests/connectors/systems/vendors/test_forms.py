"""The console's form of each of these systems takes what its stand-in's channel has."""

import pytest
from starlette.datastructures import FormData

from syncline_connectors.registry import connector_for
from syncline_console import channel_form, forms
from tests.servers.app_store_connect import AppStoreConnect
from tests.servers.appfigures import Appfigures
from tests.servers.bing_ads import BingAds
from tests.servers.linkedin_ads import LinkedInAds
from tests.servers.meta import Meta
from tests.servers.rest_shop import running_shop
from tests.servers.xandr import Xandr


@pytest.fixture(params=[Appfigures, BingAds, LinkedInAds, Meta, Xandr, lambda: AppStoreConnect([])])
def system(request):
    with running_shop(request.param()) as running:
        yield running


def test_what_is_typed_into_the_form_makes_a_channel_that_works(system, stack):
    connector, wanted, entered = connector_for(system.type), system.channel(), {}
    inputs = channel_form.inputs(connector.settings.model_json_schema(), {})
    given = {each.name: value for each in inputs if (value := forms.at(wanted, each.path)) is not None}
    typed = {name: ", ".join(map(str, it)) if isinstance(it, list) else str(it) for name, it in given.items()}
    assert not forms.edit(entered, inputs, FormData(typed))
    settings = connector.settings.model_validate(entered)
    assert settings.address() == system.origin
    assert settings.shown() == connector.settings.model_validate(wanted).shown()
    stack.enter_context(connector.connect(settings)).test()
