"""Docker's registry, from Debian, at https://registry.test. Anyone may push and pull."""

import json

from .application import Application


class Registry(Application):
    NAME = "registry"

    def start(self):
        configuration = self.folder / "config.yml"
        configuration.write_text(json.dumps({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(self.folder / "data")}},
            "http": {"addr": f"127.0.0.1:{self.port}"},
        }))
        self.serve(self.port, self.installed / "usr/bin/docker-registry", "serve", configuration)
