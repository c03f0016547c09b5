"""adapt-base.py BASE.JSON: runs as root in a base, and makes a guest of it.

A guest has fixed users, which configure-image goes on to set up, and its policy decides who becomes
root. The base's ENV and WORKDIR are written down for the guest agent and for shells.
"""

import contextlib
import itertools
import json
import os
import re
import shlex
import shutil
import stat
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

USER, BROWSER, SHARED, NOBODY = 1000, 1001, 1002, 65534
HOME = Path("/home/user")
SYSTEM_PATH = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"]
SETTINGS_MAX = 64 << 10  # as in the guest agent's image.c
CAPABILITIES = "security.capability"
# A WORKDIR or VOLUME in or above one of these is not handed to the user.
SYSTEM_FOLDERS = [Path(name) for name in """/dev /etc /home/browser /proc /run /sys /tmp/.X11-unix
    /usr/bin /usr/include /usr/lib /usr/lib64 /usr/libexec /usr/local/bin /usr/local/lib
    /usr/local/sbin /usr/sbin /usr/share /var/cache /var/lib/dpkg /var/log /var/spool""".split()]

Table = list[list[str]]  # the rows of /etc/passwd or /etc/group
Moves = dict[int, int]


def read_table(path: str, columns: int) -> Table:
    rows = [line.split(":") for line in Path(path).read_text(errors="surrogateescape").splitlines()]
    return [row for row in rows if len(row) == columns and row[2].isdecimal()]


def write_file(path: str, text: str, mode: int = 0o644) -> None:
    file = Path(path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.unlink(missing_ok=True)
    file.write_text(text, errors="surrogateescape")
    file.chmod(mode)


def find_row(table: Table, name: str) -> list[str] | None:
    return next((row for row in table if name in (row[0], row[2])), None)


def find_id(table: Table, name: str) -> int:
    row = find_row(table, name)
    if not row and not name.isdecimal():
        sys.exit(f"the base's USER names {name!r}, which it does not have")
    return int(row[2] if row else name)


def plan_moves(table: Table, ours: set[int], reserved: dict[str, int]) -> Moves:
    """Ids in `ours` become the user's. Whoever has a reserved name or id makes way."""
    moves = dict.fromkeys(ours - {0}, USER)
    for row in table:
        if row[0] in reserved and (int(row[2]) != reserved[row[0]] or int(row[2]) in moves):
            row[0] += "-base"
    taken = {int(row[2]) for row in table}
    free = (number for number in itertools.count(2000) if number not in taken)
    for name, number in reserved.items():
        if number not in moves and not find_row(table, name):
            moves[number] = next(free)
    return moves


def walk(top: str) -> Iterator[str]:
    for folder, folders, files in os.walk(top):
        if folder == "/":
            folders[:] = set(folders) - {"dev", "proc", "sys"}
        yield from (os.path.join(folder, name) for name in folders + files)


def change_owner(path: str, uid: int, gid: int) -> None:
    """The kernel would drop the file's setuid bits and capabilities."""
    mode = os.lstat(path).st_mode
    capabilities = None
    with contextlib.suppress(OSError):
        capabilities = os.getxattr(path, CAPABILITIES, follow_symlinks=False)
    os.lchown(path, uid, gid)
    if stat.S_ISREG(mode):
        os.chmod(path, stat.S_IMODE(mode))
        if capabilities:
            os.setxattr(path, CAPABILITIES, capabilities)


def move_files(uids: Moves, gids: Moves) -> None:
    for path in walk("/"):
        status = os.lstat(path)
        owner = uids.get(status.st_uid, status.st_uid), gids.get(status.st_gid, status.st_gid)
        if owner != (status.st_uid, status.st_gid):
            change_owner(path, *owner)


def make_home(former: Path) -> None:
    """What USER installed in its home, as with `pip install --user`, must be in the user's."""
    if not HOME.exists() and former.parent == HOME.parent and former.is_dir():
        shutil.move(former, HOME)
        former.symlink_to(HOME)
    elif not HOME.exists():
        shutil.copytree("/etc/skel", HOME, symlinks=True)
        for path in walk(str(HOME)):
            os.lchown(path, USER, USER)
    os.chown(HOME, USER, USER)


def write_accounts(users: Table, groups: Table, uids: Moves, gids: Moves) -> None:
    """The user's row comes before any other with its id, and so gives that id its name."""
    for row in users:
        if int(row[2]) != NOBODY:
            row[2] = str(uids.get(int(row[2]), row[2]))
        row[3] = str(gids.get(int(row[3]), row[3])) if row[3].isdecimal() else row[3]
    for row in groups:
        row[2] = str(gids.get(int(row[2]), row[2]))
    users = [["user", "", str(USER), str(USER), "", str(HOME), "/bin/bash"],
             *(row for row in users if row[0] != "user")]
    groups = [["user", "", str(USER), ""], *(row for row in groups if row[0] != "user")]
    if not find_row(groups, "shared"):
        groups.append(["shared", "", str(SHARED), "user"])

    # No password of the base's may open `su`.
    for name, shadow, table in ("passwd", "shadow", users), ("group", "gshadow", groups):
        table.sort(key=lambda row: int(row[2]))
        lines = [":".join([row[0], "*", *row[2:]]) + "\n" for row in table]
        write_file(f"/etc/{name}", "".join(lines))
        for stale in shadow, f"{shadow}-", f"{name}-":
            Path("/etc", stale).unlink(missing_ok=True)
    subprocess.run(["pwconv"], check=True)
    subprocess.run(["grpconv"], check=True)


def adopt_user(given: str) -> bool:
    """Makes the guest's user stand for the base's USER. Returns whether that was root."""
    users, groups = read_table("/etc/passwd", 7), read_table("/etc/group", 4)
    name, _, group = given.partition(":")
    uid = find_id(users, name or "0")
    row = find_row(users, name or "0")
    gid = find_id(groups, group) if group else int(row[3]) if row else 0
    # A group of the system's, such as `users`, keeps its number.
    our_gids = {gid} if uid and (USER <= gid < NOBODY or gid == uid != NOBODY) else set()
    uids = plan_moves(users, {uid, *(int(row[2]) for row in users if row[0] == "user")},
                      {"browser": BROWSER})
    gids = plan_moves(groups, {*our_gids, *(int(row[2]) for row in groups if row[0] == "user")},
                      {"browser": BROWSER, "shared": SHARED})
    move_files(uids, gids)
    make_home(Path(row[5] if row else "/"))
    write_accounts(users, groups, uids, gids)
    return uid == 0


def hand_over(folder: Path, with_contents: bool) -> None:
    if any(folder.is_relative_to(each) or each.is_relative_to(folder) for each in SYSTEM_FOLDERS):
        return
    for path in [str(folder), *(walk(str(folder)) if with_contents else [])]:
        status = os.lstat(path)
        privileged = stat.S_ISREG(status.st_mode) and status.st_mode & (stat.S_ISUID | stat.S_ISGID)
        if status.st_uid == 0 and not privileged:
            change_owner(path, USER, status.st_gid or USER)


def read_variables(entries: list[str]) -> dict[str, str]:
    """A proxy was the builder's way out, and is not the guest's."""
    pairs = (entry.partition("=") for entry in entries)
    variables = {name: value for name, _, value in pairs
                 if name and "\0" not in name + value and not name.lower().endswith("_proxy")}
    folders = [folder for folder in variables.get("PATH", "").split(":") if folder]
    variables["PATH"] = ":".join(dict.fromkeys(folders + SYSTEM_PATH))
    variables["DESKBOX_IMAGE_ENV"] = "1"
    return variables


def write_settings(variables: dict[str, str], workdir: Path | None) -> None:
    settings = json.dumps({"env": variables, "workdir": workdir and str(workdir)})
    if len(settings) > SETTINGS_MAX:
        sys.exit(f"the base's ENV is larger than {SETTINGS_MAX >> 10} KiB")
    write_file("/etc/deskbox/image.json", settings + "\n")

    # Debian's /etc/profile sets PATH anew.
    path = (f"export PATH={shlex.quote(variables['PATH'])}\n"
            '[ "$HOME" != /home/user ] || PATH=$HOME/.local/bin:$PATH\n')
    write_file("/etc/profile.d/00-deskbox-image.sh", path)

    # The desktop runs without the base's variables, so a shell in its terminal sets them itself.
    lines = [f'[ -n "${{{name}+set}}" ] || export {name}={shlex.quote(value)}\n'
             for name, value in variables.items() if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name)]
    if workdir:
        lines.append(f'case $PWD in / | "$HOME") cd {shlex.quote(str(workdir))} || : ;; esac\n')
    write_file("/etc/deskbox/image.sh", path + "".join(lines))
    bashrc = Path("/etc/bash.bashrc")
    write_file(str(bashrc), '[ -n "${DESKBOX_IMAGE_ENV-}" ] || . /etc/deskbox/image.sh\n' +
               (bashrc.read_text(errors="surrogateescape") if bashrc.exists() else ""))


def reset_sudo(path: str) -> None:
    """Many images let their user become root, which is for a session's policy to say."""
    shutil.rmtree("/etc/sudoers.d", ignore_errors=True)
    os.makedirs("/etc/sudoers.d", exist_ok=True)
    folders = [folder for folder in path.split(":") if re.fullmatch(r"/[\w./+@-]*", folder)]
    write_file("/etc/sudoers", f'Defaults env_reset, secure_path="{":".join(folders)}"\n'
               "root ALL=(ALL:ALL) ALL\n@includedir /etc/sudoers.d\n", 0o440)


def main() -> None:
    base = json.loads(Path(sys.argv[1]).read_text())
    was_root = adopt_user(base["user"])
    workdir = Path("/", base["workdir"]).resolve()
    for folder in workdir, *(Path("/", volume).resolve() for volume in base["volumes"]):
        if not folder.exists():
            folder.mkdir(parents=True)
        hand_over(folder, was_root)
    if was_root:
        # Tools such as uv, nvm and rustup install themselves there.
        os.chmod("/root", 0o755)
    variables = read_variables(base["env"])
    write_settings(variables, workdir if workdir != Path("/") else None)
    reset_sudo(variables["PATH"])

    # The packages were installed without /usr/local in view.
    subprocess.run(["ldconfig"], check=True)
    if any(Path("/usr/local/share/ca-certificates").rglob("*.crt")):
        subprocess.run(["update-ca-certificates"], check=True)
    # An X server that ran during the build would keep the guest's from starting.
    for stale in "/tmp/.X0-lock", "/tmp/.X11-unix/X0":
        Path(stale).unlink(missing_ok=True)


main()
