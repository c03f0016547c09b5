"""The API's objects, which are plain dictionaries.

Made from /openapi.json by `make clients`. Do not edit.
"""

from __future__ import annotations

from typing import Any, Literal, NotRequired, TypedDict, Union


class Empty(TypedDict):
    pass


class Notice(TypedDict):
    type: str
    message: str
    host: NotRequired[str]
    rule: NotRequired[str | None]
    approval: NotRequired[str]
    download: NotRequired[Any]


class Failure(TypedDict):
    code: str
    message: str
    performed: NotRequired[str]
    notices: NotRequired[list[Notice]]


class Error(TypedDict):
    error: Failure


class Page(TypedDict):
    next: str | None
    missing_nodes: NotRequired[list[str]]
    warning: NotRequired[str]


class PageQuery(TypedDict):
    cursor: NotRequired[str]
    limit: NotRequired[int]


class Actor(TypedDict):
    kind: str
    subject: NotRequired[str | None]
    token_id: NotRequired[str | None]
    role: NotRequired[str]


class Controller(TypedDict):
    kind: str
    subject: NotRequired[str | None]
    token_id: NotRequired[str | None]
    since: NotRequired[str]
    private: NotRequired[bool]


class Help(TypedDict):
    message: str
    since: str


class Waiting(TypedDict):
    approvals: int
    downloads: int
    help: Help | None


class WebPage(TypedDict):
    url: str
    title: str


class ProfileSave(TypedDict):
    saved: bool
    bytes: NotRequired[int]
    error: NotRequired[str]


class Mount(TypedDict):
    name: str
    path: str
    read_only: NotRequired[bool]


class Mounted(TypedDict):
    name: str
    path: str
    read_only: bool
    save: ProfileSave | None
    transient: NotRequired[bool]


class Expiring(TypedDict):
    cause: str
    ends_at: str
    held_downloads: NotRequired[int]


class Firewall(TypedDict):
    allow: NotRequired[list[str]]
    deny: NotRequired[list[str]]


class FirewallSet(TypedDict):
    allow: NotRequired[list[str]]
    deny: NotRequired[list[str]]
    notices: NotRequired[list[Notice]]


class UsageSample(TypedDict):
    time: str
    processors: float
    memory_bytes: int
    cache_bytes: int
    disk_bytes: int


class Usage(TypedDict):
    items: list[UsageSample]


class Asleep(TypedDict):
    since: str
    ttl_s: int


class Parent(TypedDict):
    session: str
    seq: int
    time: str
    snapshot: NotRequired[str | None]
    profile: str | None
    volumes: NotRequired[list[str]]


class SessionInfo(TypedDict):
    id: str
    state: str
    isolation: str
    width: int
    height: int
    project: str
    subject: str
    policy: str | None
    image: str
    size: str
    labels: dict[str, str]
    ttl_s: int
    idle_timeout_s: int
    created_at: str
    expires_at: str | None
    ended_at: str | None
    end_reason: str | None
    seq: int
    controller: Controller
    waiting: Waiting
    page: WebPage | None
    disk_mib: int
    timezone: str | None
    locale: str | None
    profile: str | None
    profile_read_only: bool
    profile_save: ProfileSave | None
    volumes: NotRequired[list[Mounted]]
    parent: NotRequired[Parent | None]
    on_disk: NotRequired[bool]
    secrets: NotRequired[list[Secret]]
    expiring: NotRequired[Expiring | None]
    linger_s: NotRequired[int]
    user_metadata: NotRequired[dict[str, Any]]
    on_ttl: NotRequired[str]
    auto_resume: NotRequired[bool]
    firewall: NotRequired[Firewall]
    e2b: NotRequired[dict[str, Any]]
    keep_downloads: NotRequired[bool]
    on_idle: NotRequired[str]
    sleep_timeout_s: NotRequired[int]
    asleep: NotRequired[Asleep | None]
    slept_s: NotRequired[int]
    sleep_error: NotRequired[str | None]


class NewSession(TypedDict):
    id: str
    state: str
    isolation: str
    width: int
    height: int
    project: str
    subject: str
    policy: str | None
    image: str
    size: str
    labels: dict[str, str]
    ttl_s: int
    idle_timeout_s: int
    created_at: str
    expires_at: str | None
    ended_at: str | None
    end_reason: str | None
    seq: int
    controller: Controller
    waiting: Waiting
    page: WebPage | None
    disk_mib: int
    timezone: str | None
    locale: str | None
    profile: str | None
    profile_read_only: bool
    profile_save: ProfileSave | None
    volumes: NotRequired[list[Mounted]]
    parent: NotRequired[Parent | None]
    on_disk: NotRequired[bool]
    secrets: NotRequired[list[Secret]]
    expiring: NotRequired[Expiring | None]
    linger_s: NotRequired[int]
    user_metadata: NotRequired[dict[str, Any]]
    on_ttl: NotRequired[str]
    auto_resume: NotRequired[bool]
    firewall: NotRequired[Firewall]
    e2b: NotRequired[dict[str, Any]]
    keep_downloads: NotRequired[bool]
    on_idle: NotRequired[str]
    sleep_timeout_s: NotRequired[int]
    asleep: NotRequired[Asleep | None]
    slept_s: NotRequired[int]
    sleep_error: NotRequired[str | None]
    control_url: str
    cdp_url: str
    view_url: str


class Share(TypedDict):
    view_url: str
    expires_at: str


class Port(TypedDict):
    id: str
    port: int
    protocol: str
    url: str | None
    origin: str | None
    subject: str
    token_id: str
    created_at: str
    expires_at: str
    by_host: NotRequired[bool]


class PortChange(TypedDict):
    id: str
    port: int
    protocol: NotRequired[str]
    expires_at: NotRequired[str]
    reason: NotRequired[str]
    by_host: NotRequired[bool]


class PortTraffic(TypedDict):
    id: str
    port: int
    method: NotRequired[str]
    path: NotRequired[str]
    websocket: NotRequired[bool]
    request: NotRequired[int]
    status: NotRequired[int]
    bytes_in: NotRequired[int]
    bytes_out: NotRequired[int]
    message: NotRequired[str]


class Result(TypedDict):
    notices: NotRequired[list[Notice]]


class ScreenshotOptions(TypedDict):
    format: NotRequired[str]
    quality: NotRequired[int]
    region: NotRequired[list[int]]
    max_edge: NotRequired[int]
    max_bytes: NotRequired[int]
    zoom: NotRequired[bool]
    cursor: NotRequired[bool]


class Awaited(TypedDict):
    type: str
    url: NotRequired[str]


class Settling(TypedDict):
    settled: NotRequired[bool]
    waiting_for: NotRequired[list[Awaited]]
    notices: NotRequired[list[Notice]]


class Screenshot(TypedDict):
    image: str
    format: str
    width: int
    height: int
    seq: int
    settled: NotRequired[bool]
    waiting_for: NotRequired[list[Awaited]]
    notices: NotRequired[list[Notice]]


class Observed(TypedDict):
    screenshot: NotRequired[Screenshot]
    changed: NotRequired[bool]
    settled: NotRequired[bool]
    waiting_for: NotRequired[list[Awaited]]
    notices: NotRequired[list[Notice]]


class Waited(TypedDict):
    download: NotRequired[Download]
    screenshot: NotRequired[Screenshot]
    changed: NotRequired[bool]
    settled: NotRequired[bool]
    waiting_for: NotRequired[list[Awaited]]
    notices: NotRequired[list[Notice]]


class Navigated(TypedDict):
    url: str
    title: str
    loaded: bool
    download: NotRequired[bool]
    sign_in: NotRequired[bool]
    no_content: NotRequired[bool]
    status: NotRequired[int]
    screenshot: NotRequired[Screenshot]
    settled: NotRequired[bool]
    waiting_for: NotRequired[list[Awaited]]
    changed: NotRequired[bool]
    notices: NotRequired[list[Notice]]


class ShownPage(TypedDict):
    url: str
    title: str
    notices: NotRequired[list[Notice]]


class Dialog(TypedDict):
    kind: str
    text: str


class Tab(TypedDict):
    id: str
    url: str
    title: str
    active: bool
    dialog: NotRequired[Dialog]


class Tabs(TypedDict):
    items: list[Tab]
    viewport: NotRequired[list[int]]
    focused: NotRequired[bool]
    notices: NotRequired[list[Notice]]


class ShownTab(TypedDict):
    id: str
    url: str
    title: str
    loaded: NotRequired[bool]
    download: NotRequired[bool]
    sign_in: NotRequired[bool]
    no_content: NotRequired[bool]
    status: NotRequired[int]
    screenshot: NotRequired[Screenshot]
    changed: NotRequired[bool]
    settled: NotRequired[bool]
    waiting_for: NotRequired[list[Awaited]]
    notices: NotRequired[list[Notice]]


class AnsweredDialog(TypedDict):
    kind: str
    text: str
    screenshot: NotRequired[Screenshot]
    changed: NotRequired[bool]
    settled: NotRequired[bool]
    waiting_for: NotRequired[list[Awaited]]
    notices: NotRequired[list[Notice]]


class ConsoleMessage(TypedDict):
    level: Literal["debug"] | Literal["info"] | Literal["warning"] | Literal["error"]
    text: str
    url: NotRequired[str]
    line: NotRequired[int]


class ConsoleLog(TypedDict):
    items: list[ConsoleMessage]
    cursor: int
    truncated: bool
    notices: NotRequired[list[Notice]]


class PageRequest(TypedDict):
    method: str
    url: str
    type: str
    status: NotRequired[int]
    mime_type: NotRequired[str]
    bytes: NotRequired[int]
    duration_ms: NotRequired[int]
    error: NotRequired[str]
    pending: NotRequired[bool]


class NetworkLog(TypedDict):
    items: list[PageRequest]
    cursor: int
    truncated: bool
    notices: NotRequired[list[Notice]]


class Evaluated(TypedDict):
    type: str
    value: NotRequired[Any]
    dialog: NotRequired[bool]
    screenshot: NotRequired[Screenshot]
    changed: NotRequired[bool]
    settled: NotRequired[bool]
    waiting_for: NotRequired[list[Awaited]]
    notices: NotRequired[list[Notice]]


class Cursor(TypedDict):
    x: int
    y: int
    notices: NotRequired[list[Notice]]


Window = TypedDict("Window", {
    "id": "int",
    "title": "str",
    "class": "str",
    "rect": "list[int]",
    "focused": "bool",
    "visible": "bool",
    "dialog": NotRequired["bool"],
})


class Windows(TypedDict):
    items: list[Window]
    notices: NotRequired[list[Notice]]


class Element(TypedDict):
    role: str
    name: str
    value: NotRequired[str]
    rect: NotRequired[list[int]]
    ref: NotRequired[str]
    depth: NotRequired[int]
    url: NotRequired[str]
    level: NotRequired[int]
    placeholder: NotRequired[str]
    omitted: NotRequired[int]
    context: NotRequired[str]
    clickable: NotRequired[bool]
    hidden: NotRequired[bool]
    focused: NotRequired[bool]
    disabled: NotRequired[bool]
    checked: NotRequired[bool]
    selected: NotRequired[bool]
    expanded: NotRequired[bool]
    pressed: NotRequired[bool]
    required: NotRequired[bool]
    readonly: NotRequired[bool]
    invalid: NotRequired[bool]


class Elements(TypedDict):
    items: NotRequired[list[Element]]
    text: NotRequired[str]
    truncated: bool
    next: NotRequired[int]
    url: NotRequired[str]
    title: NotRequired[str]
    source: NotRequired[str]
    notices: NotRequired[list[Notice]]


class PageContent(TypedDict):
    text: str
    truncated: bool
    next: NotRequired[int]
    url: NotRequired[str]
    title: NotRequired[str]
    notices: NotRequired[list[Notice]]


class Matches(TypedDict):
    items: list[Element]
    text: str
    truncated: bool
    notices: NotRequired[list[Notice]]


class Target(TypedDict):
    ref: str
    role: str
    name: str
    context: NotRequired[str]
    url: str


class Pointed(TypedDict):
    element: NotRequired[Target]
    screenshot: NotRequired[Screenshot]
    changed: NotRequired[bool]
    settled: NotRequired[bool]
    waiting_for: NotRequired[list[Awaited]]
    notices: NotRequired[list[Notice]]


class Filled(TypedDict):
    element: Target
    value: NotRequired[str]
    values: NotRequired[list[str]]
    screenshot: NotRequired[Screenshot]
    changed: NotRequired[bool]
    settled: NotRequired[bool]
    waiting_for: NotRequired[list[Awaited]]
    notices: NotRequired[list[Notice]]


class Clipboard(TypedDict):
    text: str
    notices: NotRequired[list[Notice]]


class Finished(TypedDict):
    exit_code: int
    stdout: str
    stderr: str
    truncated: bool
    timed_out: bool
    notices: NotRequired[list[Notice]]


class ShellResult(TypedDict):
    cwd: str
    ended: bool
    exit_code: int
    stdout: str
    stderr: str
    truncated: bool
    timed_out: bool
    notices: NotRequired[list[Notice]]


class Excerpt(TypedDict):
    text: NotRequired[str]
    first_line: NotRequired[int]
    last_line: NotRequired[int]
    total_lines: NotRequired[int]
    truncated: NotRequired[bool]
    notices: NotRequired[list[Notice]]


class Viewed(TypedDict):
    path: str
    type: Literal["text"] | Literal["folder"] | Literal["image"]
    image: NotRequired[str]
    format: NotRequired[Literal["png"] | Literal["jpeg"] | Literal["gif"] | Literal["webp"]]
    width: NotRequired[int]
    height: NotRequired[int]
    text: NotRequired[str]
    first_line: NotRequired[int]
    last_line: NotRequired[int]
    total_lines: NotRequired[int]
    truncated: NotRequired[bool]
    notices: NotRequired[list[Notice]]


FileAction = Union[
    Literal["created"], Literal["updated"], Literal["deleted"],
]


class Edited(TypedDict):
    path: str
    action: FileAction
    text: NotRequired[str]
    first_line: NotRequired[int]
    last_line: NotRequired[int]
    total_lines: NotRequired[int]
    truncated: NotRequired[bool]
    notices: NotRequired[list[Notice]]


class ChangedFile(TypedDict):
    path: str
    action: FileAction


class Patched(TypedDict):
    items: list[ChangedFile]
    notices: NotRequired[list[Notice]]


class Prompt(TypedDict):
    text: str
    notices: NotRequired[list[Notice]]


class Started(TypedDict):
    process: str
    pid: NotRequired[int]
    notices: NotRequired[list[Notice]]


class Process(TypedDict):
    process: NotRequired[str]
    pid: NotRequired[int]
    command: NotRequired[str]
    argv: NotRequired[list[str]]
    cwd: NotRequired[str]
    env: NotRequired[dict[str, Any]]
    tag: NotRequired[str]
    terminal: NotRequired[bool]
    running: NotRequired[bool]
    signal: NotRequired[int]
    exit_code: NotRequired[int | None]
    timed_out: NotRequired[bool]
    truncated: NotRequired[bool]
    stdout: NotRequired[str]
    stderr: NotRequired[str]
    items: NotRequired[list[Process]]
    notices: NotRequired[list[Notice]]


class Call(TypedDict):
    method: str
    params: NotRequired[dict[str, Any]]


class BatchResult(TypedDict):
    results: list[dict[str, Any]]
    error: NotRequired[Failure]
    failed_index: NotRequired[int]
    notices: NotRequired[list[Notice]]


class Display(TypedDict):
    width: int
    height: int


class ModelCalls(TypedDict):
    calls: NotRequired[list[Any]]
    content: NotRequired[list[Any]]
    output: NotRequired[list[Any]]
    parts: NotRequired[list[Any]]
    max_edge: NotRequired[int]
    max_bytes: NotRequired[int]
    max_characters: NotRequired[int]
    timeout_ms: NotRequired[int]
    observe: NotRequired[bool]


class ModelResults(TypedDict):
    results: list[Any]
    display: Display
    error: NotRequired[Failure]
    failed_index: NotRequired[int]
    failed_action: NotRequired[int]
    conversation_ends: NotRequired[bool]
    unanswered: NotRequired[list[int]]
    settled: NotRequired[bool]
    waiting_for: NotRequired[list[Awaited]]
    notices: NotRequired[list[Notice]]


class Helped(TypedDict):
    subject: str
    note: str | None
    notices: NotRequired[list[Notice]]


class Pause(TypedDict):
    state: str
    on_disk: bool
    notices: NotRequired[list[Notice]]


class ScreenSize(TypedDict):
    width: int
    height: int


class Lifetime(TypedDict):
    expires_at: str
    idle_timeout_s: int
    ttl_s: NotRequired[int]
    notices: NotRequired[list[Notice]]


class Forks(TypedDict):
    items: list[NewSession]
    notices: NotRequired[list[Notice]]


class Snapshot(TypedDict):
    id: str
    name: str | None
    project: str
    subject: str
    created_at: str
    policy: str | Policy
    session: str
    seq: int
    firewall: NotRequired[Firewall]
    by_own_token: NotRequired[bool]
    profile: str | None
    volumes: NotRequired[list[str]]
    isolation: str
    image: str
    size: str
    disk_mib: int
    width: int
    height: int
    timezone: str | None
    locale: str | None
    bytes: int
    resumable: NotRequired[bool]
    problem: NotRequired[str | None]
    notices: NotRequired[list[Notice]]


class Control(TypedDict):
    controller: Controller
    notices: NotRequired[list[Notice]]


class FileEntry(TypedDict):
    name: str
    type: str
    size: int
    mode: str
    modified: str
    accessed: NotRequired[str]
    changed: NotRequired[str]
    owner: NotRequired[str]
    group: NotRequired[str]
    uid: NotRequired[int]
    gid: NotRequired[int]
    target: NotRequired[str]
    resolved: NotRequired[LinkEnd]
    unreadable: NotRequired[bool]


class LinkEnd(TypedDict):
    path: str
    type: str
    mode: str


class FileStatus(TypedDict):
    name: str
    type: str
    size: int
    mode: str
    modified: str
    accessed: NotRequired[str]
    changed: NotRequired[str]
    owner: NotRequired[str]
    group: NotRequired[str]
    uid: NotRequired[int]
    gid: NotRequired[int]
    target: NotRequired[str]
    resolved: NotRequired[LinkEnd]
    unreadable: NotRequired[bool]
    path: NotRequired[str]
    created: NotRequired[bool]
    notices: NotRequired[list[Notice]]


class Listing(TypedDict):
    name: str
    type: str
    size: int
    mode: str
    modified: str
    accessed: NotRequired[str]
    changed: NotRequired[str]
    owner: NotRequired[str]
    group: NotRequired[str]
    uid: NotRequired[int]
    gid: NotRequired[int]
    target: NotRequired[str]
    resolved: NotRequired[LinkEnd]
    unreadable: NotRequired[bool]
    path: NotRequired[str]
    created: NotRequired[bool]
    notices: NotRequired[list[Notice]]
    items: NotRequired[list[FileEntry]]
    truncated: NotRequired[bool]


class Folder(TypedDict):
    name: str
    type: str
    size: int
    mode: str
    modified: str
    accessed: NotRequired[str]
    changed: NotRequired[str]
    owner: NotRequired[str]
    group: NotRequired[str]
    uid: NotRequired[int]
    gid: NotRequired[int]
    target: NotRequired[str]
    resolved: NotRequired[LinkEnd]
    unreadable: NotRequired[bool]
    path: NotRequired[str]
    created: NotRequired[bool]
    notices: NotRequired[list[Notice]]
    items: list[FileEntry]
    truncated: bool


class Watch(TypedDict):
    watch: str
    notices: NotRequired[list[Notice]]


class FileChange(TypedDict):
    type: str
    name: str


class FileChanges(TypedDict):
    items: list[FileChange]
    notices: NotRequired[list[Notice]]


class WrittenFile(TypedDict):
    path: str
    size: int
    sha256: str
    notices: NotRequired[list[Notice]]


class Download(TypedDict):
    id: str
    decided_by: NotRequired[str]
    name: str
    url: str | None
    size: int
    sha256: str
    type: str
    declared_type: str | None
    source: str
    state: str
    path: str | None
    reason: str | None
    scan: str | None
    created: str
    session: NotRequired[str]
    project: NotRequired[str]
    subject: NotRequired[str]
    kept_until: NotRequired[str | None]


Approval = TypedDict("Approval", {
    "id": "str",
    "content_type": NotRequired["str"],
    "content_encoding": NotRequired["str"],
    "controller": NotRequired["str"],
    "reason": NotRequired["str"],
    "failure": NotRequired["str"],
    "session": "str",
    "state": "str",
    "kind": "str",
    "rememberable": "bool",
    "seq": "int",
    "created_at": "str",
    "expires_at": "str",
    "decided_at": NotRequired["str"],
    "decided_by": "str | None",
    "note": "str | None",
    "remembered": NotRequired["bool"],
    "from": NotRequired["str"],
    "host": NotRequired["str"],
    "port": NotRequired["int"],
    "rule": NotRequired["str"],
    "method": NotRequired["str"],
    "method_override": NotRequired["str"],
    "url": NotRequired["str"],
    "body": NotRequired["str"],
    "body_size": NotRequired["int"],
    "body_truncated": NotRequired["bool"],
    "body_sha256": NotRequired["str"],
    "params": NotRequired["Any"],
    "element": NotRequired["Target"],
    "message": NotRequired["str"],
})


Rule = TypedDict("Rule", {
    "action": "str",
    "host": "str",
    "port": NotRequired["int"],
    "methods": NotRequired["list[str]"],
    "path": NotRequired["str"],
    "from": NotRequired["str"],
    "address": NotRequired["str"],
    "inspect": NotRequired["bool"],
    "release": NotRequired["bool"],
})


class UpstreamProxy(TypedDict):
    url: str
    user: NotRequired[str]
    secret: NotRequired[str]


class EgressPolicy(TypedDict):
    default: NotRequired[str]
    rules: NotRequired[list[Rule]]
    proxy: NotRequired[UpstreamProxy]


class DownloadPolicy(TypedDict):
    default: NotRequired[str]
    release: NotRequired[list[str]]


class Policy(TypedDict):
    egress: NotRequired[EgressPolicy]
    downloads: NotRequired[DownloadPolicy]
    confirm: NotRequired[list[str]]
    secrets: NotRequired[list[str]]
    approval_timeout_s: NotRequired[int]
    shell: NotRequired[bool]
    sudo: NotRequired[bool]
    ports: NotRequired[str]
    extensions: NotRequired[list[str]]


class NamedPolicy(TypedDict):
    revision: NotRequired[str]
    name: str | None
    builtin: NotRequired[bool]
    policy: Policy


class Secret(TypedDict):
    name: str
    kind: str
    placeholder: str
    host: str
    port: int
    header: NotRequired[str]
    path: NotRequired[str]
    field: NotRequired[str]
    typeable: bool
    typed_placeholder: NotRequired[str]
    proxy: NotRequired[bool]


class Token(TypedDict):
    id: str
    role: str
    roles: NotRequired[list[str]]
    created_by: NotRequired[str]
    parent: NotRequired[str]
    shared_by: NotRequired[str]
    person: NotRequired[Person]
    subject: str
    project: str
    session: str | None
    policies: NotRequired[list[str]]
    isolation: NotRequired[list[str]]
    profiles: NotRequired[list[str]]
    volumes: NotRequired[list[str]]
    created_at: str
    expires_at: str | None


class PolicyRequest(TypedDict):
    url: str
    method: NotRequired[str]


class PolicyProblem(TypedDict):
    severity: str
    line: int
    field: str
    message: str


PolicyVerdict = TypedDict("PolicyVerdict", {
    "from": "str",
    "action": "str",
    "rule": "str | None",
    "inspected": "bool",
    "address": NotRequired["str"],
    "explanation": "str",
})


class PolicyReport(TypedDict):
    valid: bool
    problems: list[PolicyProblem]
    verdicts: list[PolicyVerdict]


class Person(TypedDict):
    issuer: str
    id: str
    email: NotRequired[str]
    projects: list[str]
    device: NotRequired[str]


class NewToken(TypedDict):
    id: str
    role: str
    roles: NotRequired[list[str]]
    created_by: NotRequired[str]
    parent: NotRequired[str]
    shared_by: NotRequired[str]
    person: NotRequired[Person]
    subject: str
    project: str
    session: str | None
    policies: NotRequired[list[str]]
    isolation: NotRequired[list[str]]
    profiles: NotRequired[list[str]]
    volumes: NotRequired[list[str]]
    created_at: str
    expires_at: str | None
    token: str


class Ticket(TypedDict):
    ticket: str


class Info(TypedDict):
    version: str
    isolation: list[str]
    limits: dict[str, int]
    draining: bool
    pool: Pool
    unsupported: dict[str, list[str]]


class Pool(TypedDict):
    size: int
    ready: int


class Drain(TypedDict):
    draining: bool
    sessions: int
    sleeping: NotRequired[int]


class Health(TypedDict):
    ok: bool


class Node(TypedDict):
    name: str
    state: str
    address: str
    room: bool
    sessions: int | None
    version: str | None


class Image(TypedDict):
    name: str
    builtin: bool
    created_at: str | None


class ProfileUser(TypedDict):
    id: str
    read_only: bool


class Profile(TypedDict):
    name: str
    project: str
    bytes: int
    created_at: str
    saved_at: str
    saved_by: str | None
    policy: NotRequired[str | Policy | None]
    sessions: list[ProfileUser]


class VolumeUser(TypedDict):
    id: str
    path: str
    read_only: bool


class VolumeLoss(TypedDict):
    session: str
    time: str
    error: str


class Volume(TypedDict):
    name: str
    project: str
    bytes: int
    quota_bytes: int
    created_at: str
    saved_at: str | None
    saved_by: str | None
    failure: VolumeLoss | None
    policy: NotRequired[str | Policy | None]
    node: NotRequired[str]
    sessions: list[VolumeUser]


class VolumeSaved(TypedDict):
    name: str
    bytes: int


class VolumesSaved(TypedDict):
    items: list[VolumeSaved]
    notices: NotRequired[list[Notice]]


class VolumeRestored(TypedDict):
    name: str
    path: str
    read_only: bool
    bytes: int


class VolumeFailure(TypedDict):
    name: str
    message: str


class Extension(TypedDict):
    name: str
    project: str
    id: str
    hash: str
    title: str
    version: str
    permissions: list[str]
    hosts: list[str]
    injects: bool
    files: int
    bytes: int
    approved_by: str
    approved_at: str


class ExtensionChange(TypedDict):
    name: str
    hash: str
    version: str
    message: NotRequired[str]


class CdpAttached(TypedDict):
    extension: NotRequired[str]


class Quota(TypedDict):
    project: str
    quota: dict[str, int | None]
    used: dict[str, int]


class Hold(TypedDict):
    time: str
    actor: Actor
    reason: str | None


class Hit(TypedDict):
    seq: int
    time: str
    at_ms: int
    type: str
    actor: Actor | None
    snippet: str
    pieces: list[str]


class Annotation(TypedDict):
    id: str
    seq: int
    time: str
    actor: Actor
    labels: dict[str, str]
    score: float | None
    comment: str | None


class Occurrence(TypedDict):
    seq: int
    time: str
    at_ms: int
    type: str
    actor: Actor | None
    part: bool
    annotation: NotRequired[str]
    download: NotRequired[str]


class Stretch(TypedDict):
    from_ms: int
    to_ms: int
    frames: int
    cause: str


class Occurrences(TypedDict):
    events: list[Occurrence]
    screen: list[Stretch]
    remains: list[str]


class Replay(TypedDict):
    id: str
    project: str
    subject: str
    labels: dict[str, str]
    added_labels: NotRequired[dict[str, str]]
    score: NotRequired[float | None]
    scored_by: NotRequired[Actor | None]
    annotations: NotRequired[int]
    isolation: str
    image: str
    width: int
    height: int
    state: str
    problem: NotRequired[str]
    created_at: str
    started_at: str
    ended_at: str | None
    duration_ms: int
    events: int
    frames: int
    size: int
    hold: Hold | None
    holds: list[Hold]
    timezone: NotRequired[str | None]
    locale: NotRequired[str | None]
    profile: NotRequired[str | None]
    archived: NotRequired[bool]
    parent: NotRequired[Parent | None]
    hits: NotRequired[list[Hit]]
    more_hits: NotRequired[bool]


class Verification(TypedDict):
    verdict: str
    message: str
    id: str
    records: int
    events: int
    signed_events: int
    erased: int
    erased_frames: int
    keys: list[str]
    bad_record: dict[str, Any] | None


class Retention(TypedDict):
    max_age_s: int | None
    max_bytes: int | None
    archive_max_age_s: int | None


class ReplayKey(TypedDict):
    id: str
    pem: str
    current: bool


class LogEntry(TypedDict):
    seq: int
    time: str
    type: str
    actor: Actor
    data: dict[str, Any]


class EventHead(TypedDict):
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class SessionStart(TypedDict):
    firewall: NotRequired[Firewall]
    env: NotRequired[list[str]]
    isolation: str
    width: int
    height: int
    policy: Any
    parent: NotRequired[Parent | None]


class SessionEnd(TypedDict):
    state: str
    reason: str


class CallMade(TypedDict):
    method: str
    params: NotRequired[dict[str, Any]]
    performed: NotRequired[str]
    element: NotRequired[Target]
    intent: NotRequired[str]
    within: NotRequired[int]


class CallOutcome(TypedDict):
    call: int
    method: str
    result: NotRequired[dict[str, Any]]
    error: NotRequired[Failure]


class ScreenshotTaken(TypedDict):
    options: dict[str, Any]
    width: int
    height: int
    sha256: str
    encoding: NotRequired[int]
    cursor: NotRequired[Any]


class TerminalText(TypedDict):
    call: int
    text: str


class PageAddress(TypedDict):
    url: str


class PageDialog(TypedDict):
    url: str
    kind: str
    text: str


class PageText(TypedDict):
    url: str
    text: str
    screenshot: NotRequired[int]


Connection = TypedDict("Connection", {
    "approval": NotRequired["str"],
    "from": "str",
    "host": "str",
    "port": "int",
    "method": NotRequired["str"],
    "url": NotRequired["str"],
    "rule": NotRequired["str | None"],
    "address": NotRequired["str"],
    "inspected": NotRequired["bool"],
    "via": NotRequired["str"],
    "secrets": NotRequired["list[str]"],
    "sent": NotRequired["int"],
    "received": NotRequired["int"],
    "message": NotRequired["str"],
})


class DownloadFailure(TypedDict):
    name: str
    url: str | None
    reason: str
    id: NotRequired[str]


class Takeover(TypedDict):
    private: bool
    force: bool


class Handback(TypedDict):
    note: str | None


class HelpMessage(TypedDict):
    message: NotRequired[str]


class Point(TypedDict):
    x: int
    y: int


class Paused(TypedDict):
    suspended: NotRequired[bool]
    on_disk: bool


class Slept(TypedDict):
    expires_at: str


class Woke(TypedDict):
    slept_ms: int
    expires_at: str


class SleepFailure(TypedDict):
    message: NotRequired[str]


class Forked(TypedDict):
    children: list[str]
    call: int


class SnapshotTaken(TypedDict):
    id: str
    name: str | None
    call: int


class ProfileCopied(TypedDict):
    name: str
    bytes: int


class ProfileFailure(TypedDict):
    name: str
    message: str


class FleetEvent(TypedDict):
    type: Literal["fleet.nodes"] | Literal["fleet.gap"]
    session: None
    data: FleetNews


class FleetNews(TypedDict):
    missing_nodes: NotRequired[list[str]]
    node: NotRequired[str]


class SessionStartedEvent(TypedDict):
    type: Literal["session.started"]
    data: SessionStart
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class SessionEndedEvent(TypedDict):
    type: Literal["session.ended"]
    data: SessionEnd
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class CallEvent(TypedDict):
    type: Literal["call"]
    data: CallMade
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class ResultEvent(TypedDict):
    type: Literal["result"]
    data: CallOutcome
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class ScreenshotEvent(TypedDict):
    type: Literal["screenshot"]
    data: ScreenshotTaken
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class PtyInputEvent(TypedDict):
    type: Literal["pty.input"]
    data: TerminalText
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class PtyOutputEvent(TypedDict):
    type: Literal["pty.output"]
    data: TerminalText
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class PortOpenedEvent(TypedDict):
    type: Literal["port.opened"]
    data: PortChange
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class PortClosedEvent(TypedDict):
    type: Literal["port.closed"]
    data: PortChange
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class PortRequestEvent(TypedDict):
    type: Literal["port.request"]
    data: PortTraffic
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class PortFinishedEvent(TypedDict):
    type: Literal["port.finished"]
    data: PortTraffic
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class PortDeniedEvent(TypedDict):
    type: Literal["port.denied"]
    data: PortTraffic
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class PageNavigatedEvent(TypedDict):
    type: Literal["page.navigated"]
    data: WebPage
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class PageTextEvent(TypedDict):
    type: Literal["page.text"]
    data: PageText
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class BrowserRestartedEvent(TypedDict):
    type: Literal["browser.restarted"]
    data: Empty
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class PageDialogEvent(TypedDict):
    type: Literal["page.dialog"]
    data: PageDialog
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class PageCrashedEvent(TypedDict):
    type: Literal["page.crashed"]
    data: PageAddress
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class PagePopupBlockedEvent(TypedDict):
    type: Literal["page.popup_blocked"]
    data: PageAddress
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class CdpAttachedEvent(TypedDict):
    type: Literal["cdp.attached"]
    data: CdpAttached
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class CdpCommandEvent(TypedDict):
    type: Literal["cdp.command"]
    data: dict[str, Any]
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class EgressAllowedEvent(TypedDict):
    type: Literal["egress.allowed"]
    data: Connection
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class EgressRequestEvent(TypedDict):
    type: Literal["egress.request"]
    data: Connection
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class EgressClosedEvent(TypedDict):
    type: Literal["egress.closed"]
    data: Connection
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class EgressDeniedEvent(TypedDict):
    type: Literal["egress.denied"]
    data: Connection
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class EgressFailedEvent(TypedDict):
    type: Literal["egress.failed"]
    data: Connection
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class DownloadHeldEvent(TypedDict):
    type: Literal["download.held"]
    data: Download
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class DownloadReleasingEvent(TypedDict):
    type: Literal["download.releasing"]
    data: Download
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class DownloadReleasedEvent(TypedDict):
    type: Literal["download.released"]
    data: Download
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class DownloadRejectedEvent(TypedDict):
    type: Literal["download.rejected"]
    data: Download
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class DownloadKeptEvent(TypedDict):
    type: Literal["download.kept"]
    data: Download
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class DownloadRemovedEvent(TypedDict):
    type: Literal["download.removed"]
    data: Download
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class DownloadFailedEvent(TypedDict):
    type: Literal["download.failed"]
    data: DownloadFailure
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class SecretMaskedEvent(TypedDict):
    type: Literal["secret.masked"]
    data: dict[str, Any]
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class SessionExpiringEvent(TypedDict):
    type: Literal["session.expiring"]
    data: Expiring
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class ApprovalRequestedEvent(TypedDict):
    type: Literal["approval.requested"]
    data: Approval
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class ApprovalDecidedEvent(TypedDict):
    type: Literal["approval.decided"]
    data: Approval
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class ApprovalFailedEvent(TypedDict):
    type: Literal["approval.failed"]
    data: Approval
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class ControlTakeoverEvent(TypedDict):
    type: Literal["control.takeover"]
    data: Takeover
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class ControlHandbackEvent(TypedDict):
    type: Literal["control.handback"]
    data: Handback
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class ControlInputEvent(TypedDict):
    type: Literal["control.input"]
    data: Empty
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class PointerEvent(TypedDict):
    type: Literal["pointer"]
    data: Point
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class HelpRequestedEvent(TypedDict):
    type: Literal["help.requested"]
    data: HelpMessage
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class HelpEndedEvent(TypedDict):
    type: Literal["help.ended"]
    data: HelpMessage
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class PolicyChangedEvent(TypedDict):
    type: Literal["policy.changed"]
    data: NamedPolicy
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class ReplayRecoveredEvent(TypedDict):
    type: Literal["replay.recovered"]
    data: dict[str, Any]
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class ReplayErasedEvent(TypedDict):
    type: Literal["replay.erased"]
    data: dict[str, Any]
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class ReplayAnnotatedEvent(TypedDict):
    type: Literal["replay.annotated"]
    data: dict[str, Any]
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class ReplayFramesErasedEvent(TypedDict):
    type: Literal["replay.frames_erased"]
    data: dict[str, Any]
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class RecordingSlowedEvent(TypedDict):
    type: Literal["recording.slowed"]
    data: dict[str, Any]
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class RecordingOmittedEvent(TypedDict):
    type: Literal["recording.omitted"]
    data: dict[str, Any]
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class SessionPausedEvent(TypedDict):
    type: Literal["session.paused"]
    data: Paused
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class SessionResumedEvent(TypedDict):
    type: Literal["session.resumed"]
    data: Empty
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class SessionResetEvent(TypedDict):
    type: Literal["session.reset"]
    data: Empty
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class SessionRestoredEvent(TypedDict):
    type: Literal["session.restored"]
    data: Empty
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class SessionSleptEvent(TypedDict):
    type: Literal["session.slept"]
    data: Slept
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class SessionWokeEvent(TypedDict):
    type: Literal["session.woke"]
    data: Woke
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class SessionSleepFailedEvent(TypedDict):
    type: Literal["session.sleep_failed"]
    data: SleepFailure
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class SessionWakeFailedEvent(TypedDict):
    type: Literal["session.wake_failed"]
    data: SleepFailure
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class SessionExtendedEvent(TypedDict):
    type: Literal["session.extended"]
    data: Lifetime
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class SessionForkedEvent(TypedDict):
    type: Literal["session.forked"]
    data: Forked
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class SnapshotCreatedEvent(TypedDict):
    type: Literal["snapshot.created"]
    data: SnapshotTaken
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class SessionResizedEvent(TypedDict):
    type: Literal["session.resized"]
    data: ScreenSize
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class ExtensionLoadedEvent(TypedDict):
    type: Literal["extension.loaded"]
    data: ExtensionChange
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class ExtensionUnloadedEvent(TypedDict):
    type: Literal["extension.unloaded"]
    data: ExtensionChange
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class ExtensionFailedEvent(TypedDict):
    type: Literal["extension.failed"]
    data: ExtensionChange
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class VolumeRestoredEvent(TypedDict):
    type: Literal["volume.restored"]
    data: VolumeRestored
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class VolumeSavedEvent(TypedDict):
    type: Literal["volume.saved"]
    data: VolumeSaved
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class VolumeFailedEvent(TypedDict):
    type: Literal["volume.failed"]
    data: VolumeFailure
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class ProfileRestoredEvent(TypedDict):
    type: Literal["profile.restored"]
    data: ProfileCopied
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class ProfileSavedEvent(TypedDict):
    type: Literal["profile.saved"]
    data: ProfileCopied
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


class ProfileFailedEvent(TypedDict):
    type: Literal["profile.failed"]
    data: ProfileFailure
    seq: int
    time: str
    actor: Actor
    session: NotRequired[str]
    at_ms: NotRequired[int]
    truncated: NotRequired[bool]
    erased: NotRequired[bool]


Event = Union[
    SessionStartedEvent, SessionEndedEvent, CallEvent, ResultEvent, ScreenshotEvent, PtyInputEvent,
    PtyOutputEvent, PortOpenedEvent, PortClosedEvent, PortRequestEvent, PortFinishedEvent,
    PortDeniedEvent, PageNavigatedEvent, PageTextEvent, BrowserRestartedEvent, PageDialogEvent,
    PageCrashedEvent, PagePopupBlockedEvent, CdpAttachedEvent, CdpCommandEvent, EgressAllowedEvent,
    EgressRequestEvent, EgressClosedEvent, EgressDeniedEvent, EgressFailedEvent, DownloadHeldEvent,
    DownloadReleasingEvent, DownloadReleasedEvent, DownloadRejectedEvent, DownloadKeptEvent,
    DownloadRemovedEvent, DownloadFailedEvent, SecretMaskedEvent, SessionExpiringEvent,
    ApprovalRequestedEvent, ApprovalDecidedEvent, ApprovalFailedEvent, ControlTakeoverEvent,
    ControlHandbackEvent, ControlInputEvent, PointerEvent, HelpRequestedEvent, HelpEndedEvent,
    PolicyChangedEvent, ReplayRecoveredEvent, ReplayErasedEvent, ReplayAnnotatedEvent,
    ReplayFramesErasedEvent, RecordingSlowedEvent, RecordingOmittedEvent, SessionPausedEvent,
    SessionResumedEvent, SessionResetEvent, SessionRestoredEvent, SessionSleptEvent,
    SessionWokeEvent, SessionSleepFailedEvent, SessionWakeFailedEvent, SessionExtendedEvent,
    SessionForkedEvent, SnapshotCreatedEvent, SessionResizedEvent, ExtensionLoadedEvent,
    ExtensionUnloadedEvent, ExtensionFailedEvent, VolumeRestoredEvent, VolumeSavedEvent,
    VolumeFailedEvent, ProfileRestoredEvent, ProfileSavedEvent, ProfileFailedEvent,
]
