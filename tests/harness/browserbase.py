"""A bare client of Browserbase's API."""

import io
import json
import zipfile

from .connect import Connection
from .server import ApiError, Client


class Browserbase(Client):
    def __init__(self, client):
        super().__init__(f"{client.url}/browserbase/v1", client.token)
        self.http.headers = {"X-BB-API-Key": client.token}

    def checked(self, verb, path, **options):
        response = self.request(verb, path, **options)
        if not response.ok:
            assert response.json()["statusCode"] == response.status_code
            raise ApiError(response.json(), response.status_code)
        return response

    def open(self, **body):
        """A new session's path, and a CDP client of it."""
        session = self.post("/sessions", **body)
        return f"/sessions/{session['id']}", Connection(session["connectUrl"])

    def release(self, path):
        return self.post(path, status="REQUEST_RELEASE")

    def upload(self, path, name, data):
        return self.checked("POST", path, files={"file": (name, data)}).json()

    def unzipped(self, path):
        """A session's downloads, by their names in the zip file."""
        data = self.checked("GET", f"{path}/downloads").content
        if not data:
            return {}
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return {name: archive.read(name) for name in archive.namelist()}


def extension_zip(title):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("manifest.json",
                         json.dumps({"manifest_version": 3, "name": title, "version": "1"}))
    return data.getvalue()
