"""OCI images, written by hand, and `deskbox image`.

    layout = write_layout(tmp_path / "image", [layer({"etc/motd": "hi"})], Env=["A=b"])
    build("mine", "--from", archive(layout))
"""

import hashlib
import io
import json
import pathlib
import subprocess
import tarfile

from .server import DESKBOX

# What tests/images/prepare leaves: an OCI folder for each release of Debian.
BASES = pathlib.Path.home() / ".cache/deskbox-tests/bases"
CREATED = "2025-01-01T00:00:00Z"
MEDIA = "application/vnd.oci.image."


def link(target):
    return {"type": tarfile.SYMTYPE, "linkname": str(target)}


def folder(**fields):
    return {"type": tarfile.DIRTYPE, "mode": 0o755, **fields}


def layer(files):
    """Maps each path to its text, or to fields of TarInfo and perhaps `text`."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=tarfile.PAX_FORMAT) as tar:
        for path, given in files.items():
            fields = {"text": given} if isinstance(given, str) else dict(given)
            data = fields.pop("text", "").encode()
            member = tarfile.TarInfo(path)
            for name, value in {"size": len(data), **fields}.items():
                setattr(member, name, value)
            tar.addfile(member, io.BytesIO(data))
    return stream.getvalue()


def write_layout(path, layers, architecture="amd64", **config):
    """`config` has the fields of an image's configuration, such as Env. The tag is `latest`."""
    def store(kind, data):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        digest = hashlib.sha256(data).hexdigest()
        (path / "blobs/sha256" / digest).write_bytes(data)
        return {"mediaType": MEDIA + kind, "digest": f"sha256:{digest}", "size": len(data)}

    (path / "blobs/sha256").mkdir(parents=True, exist_ok=True)
    stored = [store("layer.v1.tar", each) for each in layers]
    manifest = store("manifest.v1+json", {
        "schemaVersion": 2, "mediaType": MEDIA + "manifest.v1+json", "layers": stored,
        "config": store("config.v1+json", {
            "architecture": architecture, "os": "linux", "config": config,
            "created": CREATED, "history": [{"created": CREATED} for _ in stored],
            "rootfs": {"type": "layers", "diff_ids": [each["digest"] for each in stored]}})})
    manifest["annotations"] = {"org.opencontainers.image.ref.name": "latest"}
    (path / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [manifest]}))
    (path / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    return path


def archive(layout):
    """Only its owner may read it, as with `docker save`."""
    path = layout.with_suffix(".tar")
    with tarfile.open(path, "w") as tar:
        tar.add(layout, ".")
    path.chmod(0o600)
    return path


def image(*arguments, **options):
    return subprocess.run([DESKBOX, "image", *arguments], text=True, capture_output=True,
                          timeout=1800, **options)


def build(name, *arguments, **options):
    """Returns the build's progress."""
    result = image("build", "--name", name, *arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stderr
