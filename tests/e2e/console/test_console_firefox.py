"""The console's main flows, once in Firefox."""

import shutil

import pytest
from harness.sites import Response

FIREFOX = shutil.which("firefox-esr")


@pytest.mark.slow
@pytest.mark.skipif(not FIREFOX, reason="firefox-esr is not installed")
def test_the_main_flows_in_firefox(flow, desk, site, tmp_path):
    site.pages["/pay"] = "paid"
    site.pages["/report.csv"] = Response("a,b\n1,2\n", type="text/csv", attachment="report.csv")
    session = desk(policy={"egress": {"rules": [
        {"action": "ask", "host": "desk.test", "methods": ["POST"], "path": "/pay"},
        {"action": "allow", "host": "desk.test"},
    ]}})
    flow("inFirefox", session, firefox=FIREFOX, folder=str(tmp_path))
    assert [request.form for request in site.received("/pay")] == [{"amount": "10"}]
