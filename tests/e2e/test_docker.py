"""Docker in a VM whose policy grants no sudo. The tests share one session."""

import json
import subprocess

import pytest
from apps.registry import Registry
from harness import network
from harness.proxy import rules
from harness.server import DESKBOX, PATIENCE, START_S, VM, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.vm, pytest.mark.timeout(1800 * PATIENCE)]

COMMAND_S = 600 * PATIENCE
POLICY = rules(("allow", "registry.test"),
               ("allow", "allowed.test", {"from": "shell"}),
               ("allow", "inspected.test", {"inspect": True}),
               ("allow", "browser-only.test", {"from": "browser"}))
# An image of a few of the guest's own programs.
BASE = """
mkdir -p base/tmp base/usr/bin base/etc/ssl/certs && ln -s usr/bin base/bin
for name in cat curl id nc sh sleep touch; do
    cp -L /usr/bin/$name base/usr/bin && ldd /usr/bin/$name | grep -o '/[^ ]*'
done | sort -u | xargs cp -L --parents -t base
tar -C base -c --owner 0 --group 0 . | docker import - base
"""
# Its total is in its memory alone.
ADDER = "total=40; while total=$((total + 1)); do echo $total | nc -N -l 8080; done"


def attempt(session, command):
    return session.call("exec", command=command, timeout_ms=COMMAND_S * 1000)


def run(session, command):
    return session.run(f"set -e\n{command}", timeout_ms=COMMAND_S * 1000)


def ask(session, port):
    return run(session, f"until nc -d localhost {port} | grep .; do sleep 0.2; done")


def tags(server, session, type, host):
    return {event["data"]["from"] for event in server.events(session, type)
            if event["data"]["host"] == host}


@pytest.fixture(scope="module")
def image(site_authority):
    if "docker" not in subprocess.check_output([DESKBOX, "image", "list"], text=True).split():
        pytest.skip('there is no image "docker"; scripts/test-docker builds it')
    subprocess.run([DESKBOX, "image", "build", "--name", "docker", "--isolation", VM,
                    "--upstream-ca", site_authority.file], check=True, timeout=START_S)
    return "docker"


@pytest.fixture(scope="module")
def guest(image, vm_server):
    vm_server.admin.put("/v1/policies/docker", POLICY)
    session = vm_server.admin.create(image=image, policy="docker", ttl_s=3600, idle_timeout_s=3600)
    assert attempt(session, "pgrep dockerd")["exit_code"] == 1, "it starts on first use"
    run(session, BASE)
    yield session
    vm_server.admin.delete(session.path)


@pytest.fixture(autouse=True)
def remove_containers(request):
    yield
    if "guest" in request.fixturenames:
        run(request.getfixturevalue("guest"), "docker ps -aq | xargs -r docker rm -f")


def test_the_level_container_says_that_it_needs_a_vm(image, new_session):
    session = new_session(image=image)
    run(session, "mkdir app; echo FROM scratch >app/Dockerfile; head -c 5M /dev/zero >app/big")
    for command in "docker run base", "docker build app":
        result = attempt(session, command)
        assert result["exit_code"] != 0 and "Docker needs a VM" in result["stderr"], result


@pytest.mark.parametrize("buildkit", [0, 1])
def test_a_locally_built_image_runs(buildkit, guest, vm_server, sites):
    allowed = sites.add("allowed.test", {"/": f"fetched by builder {buildkit}"})
    inspected = sites.add("inspected.test", {"/": ", and inspected"})
    other = sites.add(f"builder-{buildkit}.test", {"/": "no"})
    run(guest, "mkdir -p app")
    guest.write("app/Dockerfile", f"""FROM base
RUN curl -fsS {allowed.https()} {inspected.https()} >/note && ! curl -fsS {other.https()}
CMD ["cat", "/note"]
""")
    run(guest, f"DOCKER_BUILDKIT={buildkit} docker build -t app app")
    assert run(guest, "docker run app") == f"fetched by builder {buildkit}, and inspected"
    assert "CERT" not in run(guest, "docker inspect app"), "the image is as it would be elsewhere"
    assert tags(vm_server, guest, "egress.allowed", allowed.name) == {"shell"}
    assert tags(vm_server, guest, "egress.denied", other.name) == {"shell"}
    assert not other.connections and not network.queries(other.name)


def test_pulls_obey_the_policy(guest, vm_server, sites):
    with Registry(sites) as registry:
        mirror = sites.add("mirror.test", registry.site.pages)
        run(guest, """mkdir pushed; cd pushed; echo pulled >note
            printf 'FROM base\nCOPY note /\n' >Dockerfile
            docker build -t registry.test/app .
            docker push registry.test/app
            docker rmi registry.test/app""")
        assert run(guest, "docker run registry.test/app cat /note") == "pulled\n"
        assert registry.site.received(method="GET", where=lambda each: "/blobs/" in each.path)
        assert tags(vm_server, guest, "egress.allowed", registry.host) == {"shell"}

        result = attempt(guest, "docker pull mirror.test/app")
        assert result["exit_code"] != 0
        assert any("mirror.test" in notice["message"] for notice in result["notices"]), result
        assert not mirror.connections and not network.queries(mirror.name)


@pytest.mark.parametrize("options", ["", "--network own", "--network host --user 1001"])
def test_a_containers_traffic_is_the_shells(options, guest, vm_server, sites):
    allowed = sites.add("allowed.test", {"/": "allowed "})
    inspected = sites.add("inspected.test", {"*": "inspected "})
    browsers = sites.add("browser-only.test", {"/": "the browser's"})
    url = inspected.https(f"/{len(options)}")
    if "own" in options:
        run(guest, "docker network create own")
    proxy = "127.0.0.1:3128" if "host" in options else "10.0.2.2:3128"
    output = run(guest, f"""docker run {options} base sh -c '
        curl -fsS {allowed.https()} {url}
        curl -fs {browsers.https()} || curl -fs -x {proxy} {browsers.url()} || echo refused'""")
    assert output == "allowed inspected refused\n"
    assert not browsers.connections
    assert tags(vm_server, guest, "egress.denied", browsers.name) == {"shell"}
    assert [event["data"]["from"] for event in vm_server.events(guest, "egress.request")
            if event["data"]["url"] == url] == ["shell"]


def test_a_container_has_the_users_files_and_not_roots(guest):
    assert attempt(guest, "sudo true")["exit_code"] != 0
    output = run(guest, """mkdir shared
        docker run --user 1000:1000 -v ~/shared:/shared base touch /shared/mine
        docker run --privileged --pid host -v /:/guest base sh -c '
            id -u
            touch /guest/home/user/shared/roots
            for path in /guest/etc/shadow /guest/home/browser/profile/Default/Preferences \
                    /guest/dev/vda /proc/1/environ; do
                cat $path 2>&1 >/dev/null
            done
            touch /guest/etc/sudoers.d/more 2>&1 || true'
        stat -c %U shared/mine shared/roots""").splitlines()
    assert output[0] == "0" and output[-2:] == ["user", "docker"]
    assert [line.rpartition(": ")[2] for line in output[1:-2]] == ["Permission denied"] * 5


def test_an_images_own_certificates_stay_and_its_links_stay_inside_it(guest):
    run(guest, """echo private >key; echo "the image's" >own; mkdir -p linked/etc/ssl/certs
        ln -s /home/user/key linked/etc/ssl/certs/ca-certificates.crt""")
    for source, target, wanted in (("own", "/etc/ssl/certs/ca-certificates.crt", "the image's"),
                                   ("linked/etc", "/", "-----END CERTIFICATE-----")):
        trusted = run(guest, f"""id=$(docker create base sh -c 'cat $SSL_CERT_FILE')
            docker cp {source} $id:{target}; docker start -a $id""")
        assert trusted.strip().splitlines()[-1] == wanted


def test_compose_has_names_and_published_ports(guest):
    run(guest, "mkdir shop")
    guest.write("shop/compose.yaml", json.dumps({"services": {
        "db": {"image": "base",
               "command": ["sh", "-c", "while :; do echo a row | nc -N -l 5432; done"]},
        "web": {"image": "base", "ports": ["80:8080"],
                "command": ["sh", "-c", "while :; do nc -d db 5432 | nc -N -l 8080; done"]},
    }}))
    run(guest, "cd shop; docker compose up -d")
    assert ask(guest, 80) == "a row\n"
    assert run(guest, "docker run --network host base nc -d localhost 80") == "a row\n"


def test_limits_hold_and_data_is_on_the_sessions_disk(guest):
    assert run(guest, "docker run --memory 64m base cat /sys/fs/cgroup/memory.max") == "67108864\n"
    home, data = run(guest, "df --output=size ~ /var/lib/docker").split()[1:]
    assert home == data
    assert run(guest, "docker info --format {{.Driver}}") == "overlay2\n"


def test_the_daemon_outlives_the_shell_and_returns_if_it_dies(guest):
    run(guest, f"docker run -d --name adder --restart always -p 8080:8080 base sh -c '{ADDER}'")
    assert ask(guest, 8080) == "41\n"
    guest.call("shell", restart=True)
    assert ask(guest, 8080) == "42\n"
    assert "CERT" in run(guest, "docker exec adder sh -c export")

    attempt(guest, "docker run --pid host base sh -c \"kill -9 $(pgrep -x dockerd)\"")
    wait_until(lambda: attempt(guest, "docker ps")["exit_code"] == 0, COMMAND_S)
    assert ask(guest, 8080) == "41\n"


def test_a_takeover_freezes_containers(guest, vm_server):
    run(guest, """mkdir -m 777 clock
        docker run -d --name clock -v ~/clock:/clock base sh -c \
            'while :; do echo >>/clock/ticks; sleep 0.1; done'
        until [ -s clock/ticks ]; do sleep 0.2; done""")
    person = guest.using(vm_server.operator)
    person.call("takeover")
    try:
        before, name, after = run(
            person, "wc -l <clock/ticks; docker ps --format {{.Names}}; wc -l <clock/ticks").split()
        assert (name, after) == ("clock", before)
    finally:
        person.call("handback")
    wait_until(lambda: int(run(guest, "wc -l <clock/ticks")) > int(after))


def test_a_container_runs_on_through_a_pause_a_snapshot_and_a_fork(guest, vm_server, sites):
    allowed = sites.add("allowed.test", {"/": "allowed"})
    run(guest, f"docker run -d --name adder -p 8080:8080 base sh -c '{ADDER}'")
    assert ask(guest, 8080) == "41\n"
    admin = guest.using(vm_server.admin)
    admin.call("pause", disk=True)
    admin.call("resume")
    assert ask(guest, 8080) == "42\n"

    for copy in (lambda: guest.from_answer(admin.call("fork")["items"][0]),
                 lambda: vm_server.admin.create(snapshot=admin.call("snapshot")["id"],
                                                policy="docker")):
        child = copy()
        try:
            assert ask(child, 8080) == "43\n"
            assert run(child, f"docker exec adder curl -fsS {allowed.https()}") == "allowed"
            assert tags(vm_server, child, "egress.allowed", allowed.name) == {"shell"}
        finally:
            vm_server.admin.delete(child.path)
    assert ask(guest, 8080) == "43\n"
