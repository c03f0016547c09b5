"""A Git server for git.mjs: `git http-backend` behind Basic authentication."""

import base64
import email
import os
import subprocess

from harness.sites import Response

HOST = "git.test"
POLICY = {"egress": {"rules": [{"action": "allow", "host": HOST}]}}
GRANTS = {"policies": ["git"]}
CREDENTIALS = "Basic " + base64.b64encode(b"ada:open-sesame").decode()


def prepare(world):
    world.server.admin.put("/v1/policies/git", POLICY)


def git(world, *arguments, **options):
    return subprocess.run(["git", *arguments], cwd=world.fixture("tmp_path"), check=True,
                          capture_output=True, timeout=60, **options).stdout


def serve(world):
    """The address of an empty repository, until the check is over."""
    def answer(request):
        if request.headers["Authorization"] != CREDENTIALS:
            return Response(status=401, headers={"WWW-Authenticate": "Basic"})
        head, _, body = git(world, "http-backend", input=request.body, env={
            "PATH": os.environ["PATH"], "GIT_PROJECT_ROOT": ".", "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "ada", "REQUEST_METHOD": request.method, "PATH_INFO": request.path,
            "QUERY_STRING": request.target.partition("?")[2],
            "CONTENT_TYPE": request.headers["Content-Type"] or ""}).partition(b"\r\n\r\n")
        return Response(body, type=email.message_from_bytes(head)["Content-Type"])

    git(world, "init", "--bare", "--initial-branch=main", "notes.git")
    return world.fixture("sites").add(HOST, {"*": answer}).https("/notes.git")


def subjects(world):
    return git(world, "-C", "notes.git", "log", "--format=%s", "main").decode().splitlines()
