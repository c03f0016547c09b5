"""grpcurl in a guest, with no proxy variables, calls a gRPC server with a secret."""

import json

from harness import network
from harness.http2 import NodeSite
from harness.proxy import rules

from .application import INSTALLED

TOKEN = "Bearer canary-token-4417"
MASK = "*" * len(TOKEN)
PROTO = """syntax = "proto3";
package test;
message Text { string text = 1; }
service Echo {
    rpc Say(Text) returns (Text);
    rpc Erase(Text) returns (Text);
    rpc Chat(stream Text) returns (stream Text);
}"""
GRPCURL = """unset http_proxy https_proxy no_proxy HTTP_PROXY HTTPS_PROXY NO_PROXY
! env | grep -i _proxy= && ./grpcurl -proto echo.proto -H "authorization: $DESKBOX_SECRET_ECHO"
""".strip()


def test_grpcurl_calls_with_a_secret_and_only_where_the_policy_allows(server, new_session, sites):
    program = INSTALLED / "grpcurl/bin/grpcurl"
    assert program.is_file(), "grpcurl is missing; run scripts/setup --apps"
    named, unnamed = (NodeSite(sites, name, "grpc_site.js") for name in ("echo.test", "other.test"))
    server.admin.put("/v1/secrets/echo",
                     {"value": TOKEN, "host": "echo.test", "header": "authorization"})
    session = new_session(policy=rules(("deny", "echo.test", {"path": "/test.Echo/Erase"}),
                                       ("allow", "echo.test", {"path": "/test.Echo/*"}),
                                       secrets=["echo"]))
    session.write("/home/user/grpcurl", program.read_bytes(), mode="0755")
    session.write("/home/user/echo.proto", PROTO)

    def call(host, method, *texts, options=""):
        messages = "".join(json.dumps({"text": text}) for text in texts)
        result = session.call("exec", cwd="/home/user", command=(
            f"{GRPCURL} {options} -d '{messages}' {host}:443 test.Echo/{method}"))
        return result["stdout"] + result["stderr"]

    assert json.loads(call("echo.test", "Say", "hello")) == {"text": f"hello {MASK}"}
    chat = call("echo.test", "Chat", "one", "two", options="-v")
    assert all(text in chat for text in (f"{MASK} one", f"{MASK} two", f"echo: {MASK}")), chat
    refusal = call("echo.test", "Erase", "all")
    assert "PermissionDenied" in refusal and "Deskbox: POST /test.Echo/Erase" in refusal, refusal
    assert "connection refused" in call("other.test", "Say", "hello")

    assert named.stop() == [{"path": f"/test.Echo/{name}", "key": TOKEN}
                            for name in ("Say", "Chat")]
    assert (unnamed.stop(), network.queries("other.test")) == ([], [])
    events = server.events(session)
    story = [(event["type"], event["data"].get("url", event["data"]["host"]),
              event["data"].get("secrets")) for event in events
             if event["type"] in ("egress.request", "egress.denied")
             and event["data"]["from"] == "shell"]
    assert story[:4] == [("egress.request", "https://echo.test/test.Echo/Say", ["echo"]),
                         ("egress.request", "https://echo.test/test.Echo/Chat", ["echo"]),
                         ("egress.denied", "https://echo.test/test.Echo/Erase", None),
                         ("egress.denied", "other.test", None)]
    assert "canary" not in json.dumps(events)
