"""Getting into the console: tokens, share links, the embedded view and a reverse proxy."""

import pytest
from harness.console import EMBEDDER_PORT


def test_sign_in_by_token_or_link(flow):
    flow("signIn")


@pytest.mark.slow
def test_share_links_and_the_embedded_view(flow, desk, sites):
    # They are on loopback, since Chromium does not let a public page frame a local server.
    def embedder(name, port):
        return sites.add(name, {"/": "<iframe width=900 height=600></iframe>"},
                         address="127.0.0.1", http_port=port, https_port=0).url()
    flow("share", desk(), listed=embedder("portal.test", EMBEDDER_PORT),
         unlisted=embedder("stranger.test", 0))


@pytest.mark.slow
def test_under_a_path_prefix_and_through_an_outage(flow, desk, site, proxy):
    site.pages["/cut"] = lambda request: proxy.set_down("on" in request.query)
    flow("behindProxy", desk(), url=proxy.url, cut=site.url("/cut"))
    assert all(target.startswith("/tools/deskbox/") for target in proxy.log)
    assert any("/vnc?ticket=" in target for target in proxy.log)
    assert not any("token=" in target for target in proxy.log)


def test_a_missing_node_is_announced(flow):
    flow("missingNodes")
