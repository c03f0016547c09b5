"""The routes of E2B's control plane that only its older SDKs call, as they call them."""

import requests


def test_the_older_routes(server):
    agent = server.admin.mint("agent", subject="older-sdk")

    def call(verb, path, status, **options):
        answer = requests.request(verb, f"{server.url}/e2b/sandboxes{path}",
                                  headers={"X-API-KEY": agent.token}, **options)
        assert answer.status_code == status, answer.text
        return answer.json() if answer.content else None

    def listed(**query):
        return [each["sandboxID"] for each in call("GET", "", 200, params=query)]

    body = {"templateID": "base", "timeout": 100, "metadata": {"a b": "ä"}, "envVars": {},
            "mcp": None, "secure": False, "autoPause": False}
    sandbox = call("POST", "", 201, json=body)["sandboxID"]
    assert listed(metadata="a%2520b=%25C3%25A4") == [sandbox] and listed(metadata="a=b") == []
    ends = call("GET", f"/{sandbox}", 200)["endAt"]
    call("POST", f"/{sandbox}/refreshes", 204, json={"duration": 10})
    assert call("GET", f"/{sandbox}", 200)["endAt"] == ends
    call("POST", f"/{sandbox}/refreshes", 204, json={"duration": 1000})
    assert call("GET", f"/{sandbox}", 200)["endAt"] > ends

    call("POST", f"/{sandbox}/resume", 409, json={"timeout": 60})
    call("POST", f"/{sandbox}/pause", 204)
    assert listed() == []
    assert call("POST", f"/{sandbox}/resume", 201, json={"timeout": 60})["envdAccessToken"]
    assert listed() == [sandbox]
    assert "unknown field" in call("POST", "", 400, json={**body, "gpu": True})["message"]
    call("DELETE", f"/{sandbox}", 204)
    call("GET", f"/{sandbox}", 404)
