"""Clients that ignore proxies or bring their own CAs, with no proxy variables set."""

import pytest
from harness import network
from harness.unproxied import Guest

from .servers import PostgreSQL

FETCH = {
    "node": "node -e 'fetch(process.argv[1]).then(r => r.text()).then(console.log)' {}",
    "python": "python -c 'import sys, urllib.request as r; "
              "print(r.urlopen(sys.argv[1]).read().decode())' {}",
    "java": "java /tmp/Fetch.java {}",
    "go": "rclone --quiet --retries 1 --low-level-retries 1 copyurl --stdout {}",
}
JAVA = """class Fetch {
    public static void main(String[] arguments) throws Exception {
        new java.net.URL(arguments[0]).openStream().transferTo(System.out);
    }
}"""


@pytest.fixture(scope="module")
def guest(server):
    session = server.admin.create(image="programs", policy="offline")
    session.write("/tmp/Fetch.java", JAVA)
    yield Guest(server, session)
    server.admin.delete(session.path)


def test_psql(guest, sites):
    with PostgreSQL(sites) as database:
        guest.allow(database.rule("db.test"))
        psql = f"psql -At -p {database.port} -U application -d postgres"
        guest.run(f"{psql} -h db.test -c 'create table t as select generate_series(1, 1000) n'")
        assert guest.run(f"{psql} -h db.test -c 'select sum(n) from t'") == "500500\n"
        assert guest.recorded("egress.allowed", "db.test") == 2 * [(database.port, "shell")]
        guest.refused(f"{psql} -h no-db.test -c 'select 1'", "no-db.test")


@pytest.mark.parametrize("inspect", [False, True], ids=["tunnelled", "inspected"])
@pytest.mark.parametrize("language", FETCH)
def test_https(guest, sites, language, inspect):
    site = sites.add(f"{language}-{inspect}.test".lower(), {"/": "hello"})
    guest.allow(("allow", site.name, {"inspect": inspect}))
    assert guest.run(FETCH[language].format(site.https())).strip() == "hello"
    assert network.queries(site.name)
    assert guest.recorded("egress.allowed", site.name) == [(443, "shell")]
    assert len(guest.recorded("egress.request", site.name)) == inspect


@pytest.mark.parametrize("language, saying", [
    ("node", "ECONNREFUSED"), ("python", "refused"), ("java", "refused"), ("go", "refused")])
def test_https_is_refused(guest, language, saying):
    host = f"no-{language}.test"
    guest.refused(FETCH[language].format(f"https://{host}/"), host, saying)


def test_java_keeps_the_systems_authorities_and_its_password(guest):
    listed = guest.run("keytool -list -cacerts -storepass changeit")
    assert "deskbox-0" in listed and "debian:isrg_root_x1.pem" in listed


def test_a_java_that_comes_later_can_read_the_default_images_store(guest, new_session):
    guest.session.write("/tmp/cacerts", new_session().read("/etc/ssl/certs/java/cacerts"))
    listed = guest.run("keytool -list -keystore /tmp/cacerts -storepass changeit")
    assert "deskbox-0" in listed and "system-100" in listed
