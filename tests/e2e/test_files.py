"""File transfer, listing and deletion."""

import concurrent.futures
import contextlib
import hashlib
import http.client
import random

import pytest
from harness.capped import MIB, Gigabyte, limited, memory_cap
from harness.server import refused, wait_until


def listing(session, path):
    return {item["name"]: item
            for item in session.client.get(f"{session.path}/files", path=path)["items"]}


def delete(session, path, **query):
    session.client.delete(f"{session.path}/files", path=path, **query)


@pytest.mark.parametrize("size", [0, 1, 256 * 1024, 3 * MIB + 1])
def test_bytes_go_in_and_out(session, size):
    data, path = random.Random(size).randbytes(size), f"new/größe {size}/a&b.bin"
    result = session.write(path, data)
    assert (result["path"], result["size"]) == (f"/home/user/{path}", size)
    assert session.run(f"stat -c '%U %a' '{path}'; sha256sum <'{path}'").split() == [
        "user", "644", hashlib.sha256(data).hexdigest(), "-"]
    assert session.read(f"~/{path}") == data


def test_replacing_keeps_the_mode_and_the_link(session):
    session.write("tool", b"#!/bin/sh\necho one\n", mode="0755")
    session.run("ln -s tool alias")
    session.write("alias", b"#!/bin/sh\necho two\n")
    assert session.run("test -L alias && ./tool") == "two\n"


def test_broken_upload_leaves_the_old_file(server, session):
    session.write("atomic/file", b"old")
    with contextlib.closing(http.client.HTTPConnection(server.url.split("//")[1])) as connection:
        connection.request(
            "PUT", f"{session.path}/files?path=atomic/file", body=bytes(MIB),
            headers={"Authorization": f"Bearer {session.client.token}", "Content-Length": 2 * MIB})
        wait_until(lambda: sum(item["size"] for item in listing(session, "atomic").values()) > 3)
        assert session.read("atomic/file") == b"old"
    wait_until(lambda: list(listing(session, "atomic")) == ["file"])
    assert session.read("atomic/file") == b"old"


def test_listing_and_deleting(session):
    session.run("mkdir -p box/inner && cd box && echo hi >b.txt && touch inner/c $'odd\\xff' "
                "../kept && ln -s .. a && mkfifo pipe")
    items = listing(session, "box")
    assert [(name, item["type"]) for name, item in items.items()] == [
        ("a", "link"), ("b.txt", "file"), ("inner", "folder"), (r"odd\xff", "file"),
        ("pipe", "other")]
    assert (items["b.txt"]["size"], items["b.txt"]["mode"]) == (3, "0644")

    with refused("bad_request", "not a regular file"):
        session.read("box/pipe")
    with refused("conflict", "not a regular file"):
        session.write("box/inner", b"")
    with refused("conflict", "recursive"):
        delete(session, "box")
    delete(session, "box/b.txt")
    assert "b.txt" not in listing(session, "box")
    delete(session, "box", recursive="true")
    assert {"box", "kept"} & listing(session, "~").keys() == {"kept"}
    with refused("not_found", "/home/user/box"):
        session.read("box")


def test_a_recursive_delete_keeps_to_its_folder_and_admits_to_half(session):
    session.run("mkdir -p tree/{twig,locked} && touch tree/{leaf,locked/leaf}")
    for path in "tree/twig/..", "tree/twig/../", "tree/twig/..//", "..":
        with refused("bad_request", "ends in .."):
            delete(session, path, recursive="true")
    assert listing(session, "tree").keys() == {"twig", "locked", "leaf"}

    session.run("chmod a-w tree/locked")
    with refused("guest_failed", "Permission denied") as caught:
        delete(session, "tree", recursive="true")
    assert caught[0].error["performed"] == "unknown"
    session.run("chmod u+w tree/locked; mkdir -p tree/twig")
    delete(session, "tree/twig/../../tree", recursive="true")
    assert "tree" not in listing(session, "~")


@pytest.mark.parametrize("path", ["/proc/loadavg", "/proc/self/maps"])
def test_a_file_of_the_kernels_is_not_passed_off_as_empty(session, path):
    with refused("bad_request", "such as cat"):
        session.read(path)


def test_files_have_the_permissions_of_user(session):
    for path in "/etc/shadow", "/home/browser/profile/Default/Preferences", "/var/spool/deskbox":
        with refused("forbidden", "Permission denied"):
            session.read(path)
    for path in "/etc/passwd", "/etc/new/file":
        with refused("forbidden", "Permission denied"):
            session.write(path, b"")
    with refused("forbidden", "Permission denied"):
        delete(session, "/etc/passwd")


def test_gigabyte_goes_in_and_out_in_flat_memory_while_clicks_answer(
        tmp_path_factory, site_authority, record_property):
    body, received = Gigabyte(), hashlib.sha256()

    def download():
        response = session.client.checked(
            "GET", f"{session.path}/files", params={"path": "big"}, stream=True)
        for block in response.iter_content(MIB):
            received.update(block)

    with limited(tmp_path_factory, site_authority) as server:
        session = server.admin.create()
        with (memory_cap(server, 25e6) as growth, session.control() as control,
              concurrent.futures.ThreadPoolExecutor() as threads):
            for transfer in lambda: session.write("big", body), download:
                running, clicks = threads.submit(transfer), 0
                while concurrent.futures.wait([running], 0.1).not_done:
                    control.call("click", x=600, y=400)
                    clicks += 1
                running.result()
                assert clicks >= 5
    record_property("growth_mb", sum(growth.values()) / 1e6)
    assert received.digest() == body.hash.digest()


def test_a_name_that_is_not_utf_8_can_be_used_as_it_is_listed(session):
    session.run(r"mkdir latin && echo coffee > latin/$'caf\xe9.txt'")
    entry, = session.client.get(f"{session.path}/files", path="latin")["items"]
    assert session.read(f"latin/{entry['name']}") == b"coffee\n"
    session.client.delete(f"{session.path}/files", path=f"latin/{entry['name']}")
    assert session.run("ls latin") == ""
