"""Single sign-on in the console, with a real provider and under a path prefix."""

import contextlib

import pytest
from harness.prefix_proxy import PrefixProxy
from harness.providers import RealProvider, settings_file

pytestmark = pytest.mark.slow


@pytest.fixture
def with_provider(start_server, tmp_path):
    """Gives a server that has these settings, and the arguments of a flow on it."""
    with contextlib.closing(PrefixProxy("/desk")) as proxy, RealProvider(proxy.url) as provider:
        def start(**settings):
            file = settings_file(tmp_path, **{"issuer": provider.issuer, **settings})
            server = start_server("--public-url", proxy.url, "--oidc", file)
            proxy.upstream = ("127.0.0.1", int(server.url.rsplit(":", 1)[1]))
            return server, {"url": proxy.url, "api": server.url, "issuer": provider.issuer,
                            "admin": server.admin.token, "operator": server.operator.token}
        yield start


def test_a_person_signs_in_once_and_out_everywhere(flow, with_provider):
    server, arguments = with_provider()
    session = server.admin.create(labels={"name": "Invoices"})
    flow("singleSignOn", session, **arguments)
    assert session.describe()["controller"]["kind"] == "agent"
    taken, = server.events(session, "control.takeover")
    assert taken["actor"]["subject"] == "Zoë Lead (lead@corp.test)"


def test_a_sign_in_by_another_name_moves_to_the_public_one(flow, with_provider):
    flow("signInByAnotherName", **with_provider()[1])


def test_a_sign_in_expires_in_every_tab(flow, with_provider):
    flow("signInExpires", **with_provider(sign_in_s=15)[1])


def test_a_provider_that_is_down_is_named_and_tokens_still_work(flow, with_provider):
    flow("providerIsDown", **with_provider(issuer="http://127.0.0.1:1")[1])
