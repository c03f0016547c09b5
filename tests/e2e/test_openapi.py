"""/openapi.json is valid, the clients are made from it, and the server's answers match it."""

import concurrent.futures
import json
import re
import subprocess
import sys

import jsonschema
import pytest
import requests
from harness.packages import NODE_MODULES, python_package, run  # noqa: F401
from harness.extensions import approve, files_of
from harness.s3 import MockS3
from harness.server import ROOT, wait_until
from harness.sites import Response

# These need a fleet, or an image of one's own.
UNTOURED = {"list_nodes", "retire_node", "delete_image"}
OF_A_VM = {"snapshot", "fork", "list_snapshots", "get_snapshot", "delete_snapshot",
           "read_snapshot_files"}


@pytest.fixture(scope="module")
def document(server):
    return server.admin.get("/openapi.json")


def operations(document):
    return [(verb.upper(), path, operation) for path, verbs in document["paths"].items()
            for verb, operation in verbs.items()]


def test_it_is_valid_and_describes_every_answer(document, tmp_path):
    (tmp_path / "openapi.json").write_text(json.dumps(document))
    verdict = run(NODE_MODULES / ".bin/validate-api", "openapi.json", cwd=tmp_path)
    assert json.loads(verdict)["valid"]
    assert [(verb, path) for verb, path, operation in operations(document)
            for answer in operation["responses"].values() if answer.get("content") == {}
            ] == [], "describe these in server/daemon/openapi/shapes.json, and run `make clients`"
    names = [operation["operationId"] for *_, operation in operations(document)
             if "operationId" in operation]
    assert len(names) == len(set(names))
    shapes = json.loads((ROOT / "server/daemon/openapi/shapes.json").read_text())
    assert shapes["routes"].keys() <= {f"{verb} {path}" for verb, path, _ in operations(document)}
    codes = re.findall(r"^    ERROR_(\w+),", (ROOT / "common/error.h").read_text(), re.M)
    assert list(document["components"]["responses"]["Error"]["x-codes"]) == [
        code.lower() for code in codes]


def test_the_clients_are_current(document):
    def check(document):
        return subprocess.run([sys.executable, "-B", "-m", "generate", "--check"], text=True,
                              cwd=ROOT / "clients", input=json.dumps(document), capture_output=True)

    assert check(document).stderr == ""
    assert check(json.loads(json.dumps(document).replace("hold_ms", "held_ms"))).returncode == 1
    for package in ["python/pyproject.toml", "typescript/package.json"]:
        assert f'"{document["info"]["version"]}"' in (ROOT / "clients" / package).read_text()


def closed(schema):
    """A client must take members that it does not know, but here they are drift."""
    if isinstance(schema, list):
        return list(map(closed, schema))
    if not isinstance(schema, dict):
        return schema
    members = {name: closed(member) for name, member in schema.items()}
    return {"additionalProperties": False, **members} if "properties" in schema else members


class Tour:
    """Checks each answer that its `client` gets against the document."""

    def __init__(self, document, server):
        import deskbox
        self.document, self.called, self.faults = closed(document), set(), set()
        self.client = deskbox.Client(server.url, server.admin.token)
        self.client._http.event_hooks = {"response": [self.on_response]}

    def check(self, name, schema, value):
        validator = jsonschema.Draft202012Validator(
            {**schema, "components": self.document["components"]})
        for fault in validator.iter_errors(value):
            for each in fault.context or [fault]:
                self.faults.add(f"{name} {'.'.join(map(str, each.absolute_path))}: "
                                f"{each.message[:200]}")

    def check_event(self, event):
        name = re.sub("[._]", "", event["type"].title()) + "Event"
        if name in self.document["components"]["schemas"]:
            self.check(name, {"$ref": f"#/components/schemas/{name}"}, event)
        else:
            self.faults.add(f"{name} is not described")

    def on_response(self, response):
        operation = next(
            operation for verb, path, operation in operations(self.document)
            if verb == response.request.method
            and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", path), response.url.path))
        name = operation.get("operationId")
        self.called.add(name)
        answer = operation["responses"][str(response.status_code)] if response.is_success else (
            self.document["components"]["responses"]["Error"])
        media = response.headers["Content-Type"].partition(";")[0]
        response.read()
        if media not in answer["content"]:
            self.faults.add(f"{name} gave {media}")
        elif name == "list_replay_events":
            for event in response.json()["items"]:
                self.check_event(event)
        elif media == "application/json":
            self.check(name, answer["content"][media]["schema"], response.json())


def first(items):
    return wait_until(lambda: next(items(), None))


def drive(session):
    session.screenshot(region=[0, 0, 90, 90])
    assert session.screenshot_bytes(region=(0, 0, 90, 90), format="jpeg").startswith(b"\xff\xd8")
    session.thumbnail()
    session.resize(1280, 801)
    session.move(700, 600, observe={"max_edge": 100})
    for step in [session.mouse_down, session.mouse_up, session.page, session.cursor,
                 session.windows, session.accessibility, session.share, session.list_folder,
                 session.pause, session.resume, session.get_policy]:
        step()
    session.accessibility(source="desktop")
    first = session.tabs(viewport=True)["items"][0]["id"]
    opened = session.tab_open(url="about:blank")["id"]
    session.evaluate("console.log('a'); confirm('b')")
    session.dialog(accept=True)
    form = "<input><select><option>a</select><input type=file>"
    session.evaluate(f"document.body.innerHTML = '{form}'")
    items = session.accessibility(scope="page")["items"]
    field, choice, _, chooser = (item["ref"] for item in items)
    session.accessibility(format="outline")
    session.read()
    session.find("field")
    session.scroll_to(field)
    session.click(ref=field)
    session.fill(field, text="a")
    session.select(choice, ["a"])
    session.write_file("Uploads/toured", "a")
    session.upload(chooser, ["/home/user/Uploads/toured"])
    session.tab_switch(first)
    assert session.console(tab=opened)["items"] and session.network()["items"]
    session.tab_close(tab=opened)
    session.drag([(700, 600), (710, 600)])
    session.scroll(dy=1)
    session.type("a")
    for press in [session.key, session.key_down, session.key_up]:
        press("shift")
    session.wait(until="settled")
    session.clipboard_set("b")
    session.clipboard_get()
    session.exec("true")
    session.process(session.exec_background("echo c")["process"], action="wait")
    session.process(action="list")
    session.shell("true")
    session.edit("toured", text="a")
    session.edit("toured", old_text="a", text="b")
    session.view("toured", lines=[1, -1])
    session.patch(path="toured", action="delete")
    session.prompt()
    session.batch([{"method": "cursor"}, {"method": "none"}])
    session.anthropic([{"id": "1", "name": "computer", "input": {"action": "cursor_position"}}])
    session.openai([{"call_id": "1", "action": {"type": "none"}}], max_edge=100)
    session.gemini([{"name": "take_screenshot"}], max_edge=100)
    session.write_file("note", "d")
    session.folder_create("notes")
    watch = session.watch_open("notes")["watch"]
    session.file_move("note", "notes/note")
    session.watch_read(watch, timeout_ms=10000)
    session.watch_close(watch)
    session.file_stat("/bin")
    session.file_list("notes", depth=2)
    session.delete_file("notes/note")
    port = session.open_port(8000)
    assert requests.get(port["url"]).status_code == 502 and list(session.list_ports())
    session.revoke_port(port["id"])
    session.extend(ttl_s=600)
    session.firewall(deny=["closed.test"])
    session.get_usage()
    session.save_volumes()


def involve_people(client, session, site):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        helped = pool.submit(session.request_help, "Please")
        wait_until(lambda: session.describe()["waiting"]["help"])
        session.takeover()
        session.handback()
        helped.result()
        paid = pool.submit(session.exec, f"curl -s -d 1 {site.url('/pay')}")
        approval = first(lambda: client.list_approvals(state="pending"))
        client.approval_screen(approval["id"])
        assert client.approval_body(approval["id"]) == b"1"
        client.decide_approval(approval["id"], "allow", note="Fine")
        client.get_approval(approval["id"])
        paid.result()
    for settle in [session.reject_download, session.release_download]:
        session.click(300, 200)
        download = session.wait(until="download")["download"]
        settle(download["id"])
    session.read_download(download["id"])
    list(session.list_downloads())
    list(client.list_quarantine())


def audit(client, id):
    assert list(client.list_replays(q="Please", label=["job=tour"], from_="2020-01-01"))
    client.replay_frame(id, at_ms=next(client.list_replay_frames(id)))
    client.export_replay(id, "jsonl")
    client.annotate_replay(id, labels={"outcome": "passed"}, score=0.5)
    assert list(client.list_replay_annotations(id))
    assert list(client.list_replay_hits(id, q="Please"))
    assert client.find_in_replay(id, text="Please")["events"]
    client.export_replays(label=["job=tour"])
    for step in [client.get_replay, client.read_replay, client.verify_replay, client.hold_replay,
                 client.lift_replay_hold]:
        step(id)
    first(client.list_archived_replays)
    call = next(each for each in list(client.list_replay_events(id)) if each["type"] == "call")
    client.erase_from_replay(id, seq=call["seq"])
    client.delete_replay(id, reason="Done")
    for step in [client.get_retention, client.set_retention, client.read_replay_key,
                 client.rotate_replay_key, client.rebuild_replay_index]:
        step()
    list(client.list_replay_keys())
    list(client.list_replay_log())


@pytest.mark.usefixtures("python_package")
def test_every_function_gets_what_is_described(document, start_server, sites, tmp_path):
    import deskbox
    site = sites.add("shop.test", {
        "/": "<a href=/a.csv style='display: block; height: 300px'>A</a><img src=//other.test/>",
        "/pay": "Paid", "/a.csv": Response(b"a,b\n1,2\n", type="text/csv", attachment="a.csv")})
    with MockS3(tmp_path) as store:
        server = start_server(*store.flags)
        tour = Tour(document, server)
        client = tour.client
        approve(server.admin, "helper", files_of())
        client.set_secret("key", "shop.test", value="hunter2", header="X-Key")
        client.set_policy("shop", secrets=["key"], extensions=["helper"], ports="allow", egress={
            "rules": [{"action": "ask", "host": "shop.test", "methods": ["POST"]},
                      {"action": "allow", "host": "shop.test"}]})
        client.create_volume("v")
        client.resize_volume("v", 1 << 30)
        with client.create_session(policy="shop", profile="p", labels={"job": "tour"},
                                   volumes=[{"name": "v", "path": "/data"}]) as session:
            events = session.events()
            session.navigate(site.url())
            drive(session)
            involve_people(client, session, site)
            session.set_policy(policy="offline")
            session.reset()
            with pytest.raises(deskbox.errors.BadRequest):
                session.click(-1, -1)
        for event in events:
            tour.check_event(event)
        for listing in [client.list_sessions, client.list_policies, client.list_secrets,
                        client.list_tokens, client.list_profiles, client.list_images,
                        client.list_extensions, client.list_volumes]:
            assert list(listing())
        for step, name in [(client.get_policy, "shop"), (client.delete_policy, "shop"),
                           (client.get_secret, "key"), (client.delete_secret, "key"),
                           (client.get_extension, "helper"), (client.delete_extension, "helper"),
                           (client.get_profile, "p"), (client.delete_profile, "p"),
                           (client.get_volume, "v"), (client.delete_volume, "v"),
                           (client.set_quota, "default"), (client.get_quota, "default")]:
            step(name)
        assert client.check_policy({"sudo": True}, requests=[{"url": "https://a.test/"}])["valid"]
        client.revoke_token(client.create_token("agent", profiles=["p"], ttl_s=60)["id"])
        for step in [client.whoami, client.info, client.create_ticket, client.start_drain,
                     client.get_drain, client.stop_drain]:
            step()
        audit(client, session.id)

    assert not tour.faults, "\n".join(sorted(tour.faults))
    names = {operation.get("operationId") for *_, operation in operations(document)}
    assert names - tour.called == UNTOURED | OF_A_VM


@pytest.mark.usefixtures("python_package")
def test_snapshots_and_forks_are_as_described(document, vm_server):
    tour = Tour(document, vm_server)
    client = tour.client
    with client.create_session() as session:
        snapshot = session.snapshot()["id"]
        child, = session.fork()
        with child:
            assert child.describe()["parent"]["session"] == session.id
    list(client.list_snapshots(session=session.id))
    for step in [client.get_snapshot, client.read_snapshot_files, client.delete_snapshot]:
        step(snapshot)
    for each in [session, child]:
        list(client.list_replay_events(each.id))
    assert not tour.faults, "\n".join(sorted(tour.faults))
    assert tour.called >= OF_A_VM
