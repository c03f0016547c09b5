"""Images that start from a Dockerfile or an OCI image. scripts/test-images runs these."""

import contextlib
import json
import os
import pathlib
import secrets
import shutil
import socket
import subprocess

import pytest
import requests
from harness import oci
from harness.server import VM, wait_until

# An image's first VM needs its disks and a template.
pytestmark = pytest.mark.timeout(1800)

REGISTRY = pathlib.Path.home() / ".cache/deskbox-tests/apps/registry/usr/bin/docker-registry"
CACHE = pathlib.Path(os.environ.get("DESKBOX_CACHE_DIR") or (
    "/var/cache/deskbox" if os.geteuid() == 0 else pathlib.Path.home() / ".cache/deskbox"))
PASSWORD = "a-registry-password"
HTPASSWD = "builder:$2b$04$rNzlMkFFglJXpFsh31O2c.qVlHFTIrPr5KMIjvkyoAn4vXK3wOFf6"
TRICKY = "it's \"$HOME\" `id`"

DOCKERFILE = r"""ARG BASE
FROM $BASE AS builder
ARG GREETING
RUN --mount=type=secret,id=token test -s /run/secrets/token && \
    printf '#!/bin/sh\necho %s\n' "$GREETING" >/greet && chmod +x /greet

FROM $BASE AS app
COPY --from=builder --link /greet /opt/tools/bin/greet
COPY --chown=app:app . /srv/app
VOLUME /data
RUN mkdir /data && echo kept >/data/note && \
    cp /usr/bin/id /opt/tools/bin/root-id && chmod u+s /opt/tools/bin/root-id && \
    install -o app /usr/bin/cat /opt/tools/bin/capable-cat && \
    setcap cap_net_bind_service+ep /opt/tools/bin/capable-cat && \
    install -o other -g other /dev/null /opt/others && echo mine >/home/app/.apprc
ENV PATH=/opt/tools/bin:$PATH DISPLAY=:99 https_proxy=http://builder.test UID=10001 \
    TRICKY="it's \"\$HOME\" `id`"
USER app
WORKDIR /srv/app
ENTRYPOINT ["touch", "/tmp/started"]

FROM app AS broken
RUN false
"""


@contextlib.contextmanager
def named():
    name = f"test-{secrets.token_hex(4)}"
    try:
        yield name
    finally:
        oci.image("remove", name)


@pytest.fixture
def name():
    with named() as made:
        yield made


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    """Wants a password, and has the Debian 12 base. Gives its `base` and its `authfile`."""
    folder = tmp_path_factory.mktemp("registry")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    (folder / "htpasswd").write_text(HTPASSWD)
    (folder / "config.yml").write_text(json.dumps({
        "version": "0.1", "log": {"level": "error", "accesslog": {"disabled": True}},
        "http": {"addr": address},
        "storage": {"filesystem": {"rootdirectory": str(folder / "storage")}},
        "auth": {"htpasswd": {"realm": "test", "path": str(folder / "htpasswd")}}}))

    def answers():
        with contextlib.suppress(requests.ConnectionError):
            return requests.get(f"http://{address}/v2/", timeout=10).status_code == 401

    with subprocess.Popen([REGISTRY, "serve", folder / "config.yml"]) as process:
        try:
            wait_until(answers)
            process.base, process.authfile = f"{address}/team/debian:12", folder / "config.json"
            skopeo("login", "--tls-verify=false", "--authfile", process.authfile,
                   "--username", "builder", "--password", PASSWORD, address)
            skopeo("copy", "--dest-tls-verify=false", "--authfile", process.authfile,
                   f"oci:{oci.BASES}/bookworm", f"docker://{process.base}")
            yield process
        finally:
            process.terminate()


def skopeo(*arguments):
    subprocess.run(["skopeo", *arguments], check=True, timeout=600)


class App:
    """A context as a team on Windows would have it, and the image that it builds."""

    def __init__(self, name, folder, registry):
        self.name, self.folder, self.registry = name, folder, registry
        self.context = folder / "my app"
        (self.context / "docker").mkdir(parents=True)
        for path, text in ("docker/Dockerfile", DOCKERFILE), (".dockerignore", ".env\ndocker\n"):
            (self.context / path).write_text(text, encoding="utf-8-sig", newline="\r\n")
        (self.context / ".env").write_text("private")
        (self.context / "main.txt").write_text("first")
        (folder / "token").write_text("a-build-secret")
        (folder / "setup.sh").write_text('#!/bin/sh\necho "$(greet) $PWD" >/opt/from-script\n')

    def build(self):
        return oci.build(
            self.name, "--dockerfile", "docker/Dockerfile", "--context", ".", "--target", "app",
            "--build-arg", f"BASE={self.registry.base}", "--build-arg", "GREETING",
            "--secret", "token=../token", "--package", "tree", "--script", "../setup.sh",
            cwd=self.context, env={**os.environ, "GREETING": "hello",
                                   "DOCKER_CONFIG": str(self.registry.authfile.parent)})


@pytest.fixture(scope="module")
def app(tmp_path_factory, registry):
    with named() as name:
        made = App(name, tmp_path_factory.mktemp("app"), registry)
        made.progress = made.build()
        yield made


@pytest.fixture(scope="module", params=["container", VM])
def guest(request, app):
    admin = request.getfixturevalue("vm_server" if request.param == VM else "server").admin
    if request.param == VM:
        authority = request.getfixturevalue("site_authority")
        oci.build(app.name, "--isolation", VM, "--upstream-ca", authority.file)
    session = admin.create(image=app.name, isolation=request.param)
    yield session
    admin.delete(session.path)


def browses(session, sites):
    site = sites.add(f"{secrets.token_hex(4)}.test", {"/": "<body style='background: #00ff00'>"})
    session.call("navigate", url=site.url())
    wait_until(lambda: session.screenshot().getpixel((640, 500)) == (0, 255, 0))


def typed_in_the_desktops_terminal(session, command):
    session.call("key", keys="ctrl+alt+t")
    wait_until(lambda: "Terminal" in session.run("xdotool getactivewindow getwindowname || true"))
    session.call("type", text=f"({command}) >/tmp/typing; mv /tmp/typing /tmp/typed\n")
    return wait_until(lambda: session.run("cat /tmp/typed || true"))


def test_the_desktop_and_the_browser_work(guest, sites):
    browses(guest, sites)
    assert guest.run("python3; tree --version").startswith("own python\ntree v")
    assert guest.run("ls /usr/share/locale/de/LC_MESSAGES").split().count("thunar.mo") == 1


def test_env_and_workdir_reach_every_kind_of_command(guest):
    command = 'echo "$(greet) $PWD ${DISPLAY%.0} $TRICKY $https_proxy"'
    expected = f"hello /srv/app :0 {TRICKY} {guest.run('printenv https_proxy || echo')}"
    assert "builder.test" not in expected
    assert guest.run(command) == expected
    assert guest.call("shell", command=command)["stdout"] == expected
    assert guest.call("exec", argv=["greet"])["stdout"] == "hello\n"
    assert guest.run("echo $TRICKY", env={"TRICKY": "mine"}) == "mine\n"

    with contextlib.closing(guest.client.socket(f"{guest.path}/pty")) as terminal:
        terminal.send_binary(f"{command} >/tmp/from-pty\n".encode())
        assert wait_until(lambda: guest.run("cat /tmp/from-pty || true")) == expected
    assert typed_in_the_desktops_terminal(guest, command) == expected


def test_relative_paths_start_where_commands_do(guest):
    guest.write("made/note", b"here")
    guest.write("~/note", b"home")
    assert guest.run("cat /srv/app/made/note /home/user/note") == "herehome"
    assert guest.run("pwd", cwd="made") + guest.run("pwd", cwd="~") == "/srv/app/made\n/home/user\n"


def test_the_files_are_as_docker_would_have_them(guest):
    assert guest.run("ls -A | grep -vx made").split() == [".dockerignore", "main.txt"]
    assert guest.run("cat main.txt /data/note /opt/from-script") == "firstkept\nhello /srv/app\n"
    assert guest.run("ls /opt/emptied; ! test -e /opt/deleted -o -e /tmp/started") == "new\n"
    guest.run("touch /data/more")
    assert guest.run("root-id -u") == "0\n"
    assert "CapEff:\t0000000000000400" in guest.run("capable-cat /proc/self/status")


def test_the_user_stands_for_the_images_user(guest):
    assert guest.run("id -un; id -u app; id -u node").split() == ["user", "1000", "1000"]
    assert guest.run("stat -c %U:%G main.txt; cat ~/.apprc ~app/.apprc").split() == [
        "user:user", "mine", "mine"]
    # The account that had the browser's number keeps its files, and is not the browser.
    assert guest.run("stat -c %U:%G /opt/others; id -u browser").split() == ["other:other", "1001"]


def test_only_the_policy_makes_root(guest):
    for command in "sudo -n id", "echo root | su -c id":
        result = guest.call("exec", command=command)
        assert result["exit_code"] == 1 and "uid=0" not in result["stdout"], result


def test_sudo_has_the_images_path(server, new_session, app):
    server.admin.put("/v1/policies/test-sudo", {"sudo": True})
    session = new_session(image=app.name, policy="test-sudo")
    assert session.run("sudo greet; sudo id -u") == "hello\n0\n"
    assert session.using(server.admin).run("greet; pwd", user="root") == "hello\n/srv/app\n"
    session.run("sudo rm -r /srv/app")
    assert session.run("pwd") == "/home/user\n"


def test_no_credential_is_stored(app, registry):
    encoded = next(iter(json.loads(registry.authfile.read_text())["auths"].values()))["auth"]
    stored = list((CACHE / "recipes" / app.name / "base").iterdir())
    assert len(stored) == 3
    for path in stored:
        data = subprocess.check_output(["zstdcat", "--force", path])
        assert not [text for text in (PASSWORD, encoded, "a-build-secret") if text.encode() in data]


def test_the_cache_follows_the_content(app, new_session):
    assert "installing the desktop" not in app.progress and "ENTRYPOINT" in app.progress
    os.utime(app.context / "main.txt")
    assert "unpacking" not in app.build()

    (app.context / "main.txt").write_text(again := secrets.token_hex(4))
    progress = app.build()
    assert "unpacking the base's other files" in progress and "installing" not in progress
    assert new_session(image=app.name).run("cat main.txt") == again


def test_a_failed_step_leaves_the_image(app, registry, new_session):
    (app.folder / "Dockerfile").write_text(f"FROM {registry.base}\nRUN : no key && false\n")
    failed = oci.image("build", "--name", app.name, "--dockerfile", app.folder / "Dockerfile",
                       "--context", app.context, "--authfile", registry.authfile)
    assert failed.returncode == 2 and "no key" in failed.stderr.splitlines()[-1], failed.stderr
    assert new_session(image=app.name).run("greet") == "hello\n"


def test_a_registry_wants_its_password(registry, name):
    environment = {"HOME": "/nonexistent", **{key: value for key, value in os.environ.items()
                                              if key.startswith("DESKBOX_")}}
    failed = oci.image("build", "--name", name, "--from", registry.base, env=environment)
    assert failed.returncode == 2 and "--authfile" in failed.stderr, failed.stderr
    oci.build(name, "--from", registry.base, "--authfile", registry.authfile, env=environment)


def test_a_tag_that_has_moved_is_pulled_again(registry, name, tmp_path):
    moving = registry.base.replace(":12", ":moving")
    (tmp_path / "context").mkdir()
    (tmp_path / "context/Dockerfile").write_text(f"FROM {moving}\n")
    sources = [["--dockerfile", tmp_path / "context"]] * 2 + [["--from", moving]]
    for number, source in enumerate(sources):
        files = {"etc/os-release": f"ID=alpine\nPRETTY_NAME=Alpine-{number}\n"}
        layout = oci.write_layout(tmp_path / str(number), [oci.layer(files)])
        skopeo("copy", "--dest-tls-verify=false", "--authfile", registry.authfile, f"oci:{layout}",
               f"docker://{moving}")
        result = oci.image("build", "--name", name, *source, "--authfile", registry.authfile)
        assert f"the base is Alpine-{number}" in result.stderr


def test_an_image_is_rebuilt_after_a_prune_without_its_source(name, new_session, tmp_path):
    saved = tmp_path / "saved.tar"
    mark = secrets.token_hex(4)
    skopeo("copy", f"oci:{extended(tmp_path, {'app/mark': mark}, WorkingDir='/app')}",
           f"docker-archive:{saved}:mine:1")
    saved.chmod(0o600)
    oci.build(name, "--from", saved)
    saved.unlink()
    made = [path.parents[2] for path in CACHE.glob("entries/base-*/root/app/mark")
            if path.read_text() == mark]
    # As pruning does, this takes away the layer's name. The next prune removes the rest.
    made[0].rename(f"{made[0]}.removed")

    assert "unpacking the base's other files" in oci.build(name)
    # With no USER, the image's commands could write to its WORKDIR.
    assert new_session(image=name).run("echo ! >>mark; cat mark") == f"{mark}!\n"


def extended(folder, files, **config):
    """The Debian 12 base with one more layer."""
    blobs = oci.BASES / "bookworm/blobs/sha256"

    def read(descriptor):
        return (blobs / descriptor["digest"].removeprefix("sha256:")).read_bytes()

    index = json.loads((oci.BASES / "bookworm/index.json").read_text())
    layers = [read(layer) for layer in json.loads(read(index["manifests"][0]))["layers"]]
    return oci.write_layout(folder / "extended", [*layers, oci.layer(files)], **config)


def test_a_bases_links_lead_no_step_out_of_its_tree(name, tmp_path):
    outside = pathlib.Path("/var/tmp", name)
    outside.mkdir()
    outside.chmod(0o777)
    try:
        links = dict.fromkeys(["tmp", "work", "usr/local/share", "proc", "dev"], oci.link(outside))
        script = tmp_path / "setup.sh"
        script.write_text(f"#!/bin/sh -ex\necho >/work/made\ntest ! -e {CACHE}\n"
                          "test $(awk '{ n += $3 } END { print n }' /proc/self/uid_map) = 65536\n")
        oci.build(name, "--from", extended(tmp_path, links, WorkingDir="/work"), "--script", script)
        assert not list(outside.iterdir())
    finally:
        shutil.rmtree(outside)


def test_an_id_that_guests_lack_is_refused(name, tmp_path):
    layout = extended(tmp_path, {"opt/odd": {"uid": 65536, "mode": 0o4755}})
    failed = oci.image("build", "--name", name, "--from", layout)
    assert failed.returncode == 2 and "/opt/odd belongs to an id" in failed.stderr, failed.stderr
    layout = extended(tmp_path, {"opt/odd": {"uid": 1000000}})
    failed = oci.image("build", "--name", name, "--from", layout)
    assert failed.returncode == 2 and "below 65536" in failed.stderr, failed.stderr


@pytest.mark.parametrize("level", ["container", VM])
def test_debian_13(level, new_session, sites, site_authority):
    oci.build("test-trixie", "--isolation", level, "--upstream-ca", site_authority.file)
    session = new_session(image="test-trixie", isolation=level)
    browses(session, sites)
    assert typed_in_the_desktops_terminal(session, "cat /etc/debian_version; pwd").startswith("13.")


@pytest.mark.parametrize("image", ["test-bookworm", "test-trixie"])
def test_a_program_that_ignores_proxies_is_under_the_policy(image, server, new_session, sites):
    allowed, other = (sites.add(f"{name}.test", {"/": name}) for name in ("allowed", "other"))
    session = new_session(image=image)
    server.admin.put(f"{session.path}/policy", {"egress": {
        "default": "deny", "rules": [{"action": "allow", "host": "allowed.test"}]}})
    assert session.run(f"curl --noproxy '*' -sSf {allowed.url()}") == "allowed"
    assert session.call("exec", command=f"curl --noproxy '*' -sSf {other.url()}")["exit_code"]


def test_a_dockerfile_from_the_default_image(new_session, sites):
    session = new_session(image="test-own")
    browses(session, sites)
    assert session.run("cat builder; tree --version").startswith("user\ntree v")
