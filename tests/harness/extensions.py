"""Small browser extensions, and a CDP client inside one."""

import io
import json
import zipfile

from .cdp import Cdp, CdpError
from .server import Client, Session, wait_until


def files_of(worker: str = "", content: str | None = None, **manifest) -> dict[str, str]:
    """An extension with a service worker, and perhaps a content script for every page."""
    # Chromium stops a service worker that has called none of its functions for 30 s.
    awake = "setInterval(chrome.runtime.getPlatformInfo, 5000); self.started = true;"
    files = {"worker.js": f"{worker}\n{awake}", "page.html": "<title>Own page</title>"}
    if content is not None:
        files["content.js"] = content
        manifest["content_scripts"] = [
            {"matches": ["<all_urls>"], "js": ["content.js"], "run_at": "document_start"}]
    files["manifest.json"] = json.dumps({
        "manifest_version": 3, "name": "Probe", "version": "1.0",
        "background": {"service_worker": "worker.js"}, **manifest})
    return files


def zip_of(files: dict[str | zipfile.ZipInfo, str | bytes]) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return packed.getvalue()


def approve(admin: Client, name: str, files: dict) -> dict:
    return admin.checked("PUT", f"/v1/extensions/{name}", data=zip_of(files)).json()


class Inside(Cdp):
    """A client that has attached to an extension's service worker."""

    def __init__(self, session: Session, extension: dict) -> None:
        super().__init__(session)
        target = wait_until(lambda: self.workers(extension))[0]
        self.worker = self.call("Target.attachToTarget", targetId=target["targetId"],
                                flatten=True)["sessionId"]
        wait_until(self._has_started)

    def _has_started(self) -> bool:
        try:
            return self.run("self.started")
        except CdpError:  # It has no context yet.
            return False

    def workers(self, extension: dict) -> list[dict]:
        return [target for target in self.call("Target.getTargets")["targetInfos"]
                if target["type"] == "service_worker" and extension["id"] in target["url"]]

    def run(self, expression: str):
        """Its value once it has settled, or the message of its error."""
        outcome = self.call(
            "Runtime.evaluate", self.worker, awaitPromise=True, returnByValue=True,
            expression=f"(async () => {expression})().catch(error => error.message)")
        return outcome["result"].get("value")
