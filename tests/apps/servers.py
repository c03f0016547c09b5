"""Servers that do not speak HTTP. They listen on loopback, so a rule gives their `address`."""

from .application import UID, Application


class Server(Application):
    """One from Debian. It sees its unpacked packages as the root folder, and `folder` as /data."""

    def view(self):
        passwd = self.folder / "passwd"
        passwd.write_text(f"application:x:{UID}:{UID}::/data:/bin/sh\n")
        return ["--ro-bind", self.installed, "/", "--tmpfs", "/tmp", "--tmpfs", "/etc",
                "--ro-bind", passwd, "/etc/passwd", "--bind", self.folder, "/data",
                "--chdir", "/data", "--setenv", "HOME", "/data", "--setenv", "PATH", "/usr/bin"]

    def rule(self, host=None):
        return "allow", host or self.host, {"port": self.port, "address": "127.0.0.1"}


class OpenSSH(Server):
    """`application` signs in with `key`, which is the server's own key too."""

    NAME = "openssh"

    def start(self):
        self.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key")
        self.key = (self.folder / "key").read_bytes()
        self.public_key = (self.folder / "key.pub").read_text()
        self.serve(self.port, "/usr/sbin/sshd", "-De", "-f", "/dev/null", "-h", "/data/key",
                   f"-oListenAddress=127.0.0.1:{self.port}", "-oAuthorizedKeysFile=/data/key.pub",
                   "-oStrictModes=no", "-oPidFile=none")


class PostgreSQL(Server):
    """`application` needs no password for the database `postgres`."""

    NAME = "postgresql"

    def start(self):
        programs, = (f"/{path.relative_to(self.installed)}"
                     for path in self.installed.glob("usr/lib/postgresql/*/bin"))
        self.run(f"{programs}/initdb", "--no-sync", "--auth=trust", "/data/cluster")
        self.serve(self.port, f"{programs}/postgres", "-D", "/data/cluster", "-h", "127.0.0.1",
                   "-p", self.port, "-k", "/tmp")
