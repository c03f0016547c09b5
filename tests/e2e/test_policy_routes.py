"""Checking a policy over the API, and changing one without undoing another admin's change."""

import json

from harness.server import refused

CRM = {"egress": {"rules": [
    {"action": "ask", "host": "crm.test", "methods": ["POST"], "path": "/pay/*"},
    {"action": "allow", "host": "crm.test", "from": "browser"},
    {"action": "allow", "host": "*.co.uk"},
]}}


def check(server, policy, **more):
    return server.admin.post("/v1/policy-check", policy=policy, **more)


def test_the_route_says_what_the_command_says(server, tmp_path):
    file = tmp_path / "policy.json"
    for text, problems in [
        (json.dumps(CRM), [("warning", 1, "egress.rules[2].host")]),
        ('{"sudo": 1,\n"egress": {"rules": [\n{"action": "allow", "host": "a.test:81"}]}}',
         [("error", 3, "egress.rules[0].host"), ("error", 1, "sudo")]),
        ('{"confirm": ["exec",\n"exce"]}', [("error", 2, "confirm[1]")]),
        ('{"sudo": true,\n"sudo": false}', [("error", 2, "")]),
        ("", [("error", 1, "")]),
    ]:
        file.write_text(text)
        printed = server.command("policy", "check", file, "crm.test/pay/1", "--method", "post",
                                 "--json")
        report = check(server, text, requests=[{"url": "crm.test/pay/1", "method": "post"}])
        assert report == json.loads(printed.stdout)
        assert [(p["severity"], p["line"], p["field"]) for p in report["problems"]] == problems
        assert report["valid"] == (problems[0][0] == "warning") == bool(report["verdicts"])


def test_a_verdict_on_another_port_says_which_protocols_pass(server):
    policy = {"egress": {"rules": [
        {"action": "allow", "host": "git.test", "port": 22},
        {"action": "allow", "host": "read.test", "port": 22, "inspect": True},
        {"action": "allow", "host": "*.corp.test", "port": 22},
        {"action": "allow", "host": "web.test"}]}}
    for url, saying in [("git.test:22", "Any protocol passes."),
                        ("read.test:22", "only HTTP and SSH pass."),
                        ("git.corp.test:22", "a rule that names this host and this port."),
                        ("web.test", "(host web.test)."),
                        ("ssh://git.test", "HOST:PORT, such as git.example:22")]:
        _, shell = check(server, policy, requests=[{"url": url}])["verdicts"]
        assert shell["explanation"].endswith(saying)


def test_each_request_gets_two_verdicts(server):
    report = check(server, CRM, requests=[
        {"url": "https://crm.test/"}, {"url": "http://a b/"},
        {"url": "crm.test/pay/1", "method": "POST"}])
    assert [(each["from"], each["action"], each["rule"]) for each in report["verdicts"]] == [
        ("browser", "allow", "egress.rules[1]"), ("shell", "deny", "egress.default"),
        ("browser", "deny", None), ("shell", "deny", None),
        ("browser", "ask", "egress.rules[0]"), ("shell", "ask", "egress.rules[0]")]
    for requests, saying in [(["crm.test"], "requests[0]: must be an object"), ([{}], "url"),
                             ([{"url": "a.test", "verb": "GET"}], "verb")]:
        with refused("bad_request", saying):
            check(server, CRM, requests=requests)
    with refused("too_large", "200"):
        check(server, CRM, requests=[{"url": "a.test"}] * 201)


def test_a_change_to_another_revision_is_refused(server):
    admin, path = server.admin, "/v1/policies/shared"

    def put(document, revision):
        answer = admin.checked("PUT", path, json=document, params={"revision": revision})
        return answer.headers["Deskbox-Revision"]

    first = put(CRM, "none")
    assert admin.checked("GET", path).headers["Deskbox-Revision"] == first
    assert [each["revision"] for each in admin.items("/v1/policies")
            if each["name"] == "shared"] == [first]
    with refused("conflict", "already"):
        put({}, "none")
    second = put({"sudo": True}, first)
    with refused("conflict", "has been changed"):
        put({}, first)
    with refused("conflict", "has been changed"):
        admin.delete(path, revision=first)
    assert admin.get(path)["sudo"] is True

    admin.delete(path, revision=second)
    with refused("conflict", "has been deleted"):
        put({}, second)
    with refused("not_found"):
        admin.get(path)
