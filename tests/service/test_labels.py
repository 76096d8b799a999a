"""Services and labels, from cgroups, from the files of container runtimes, and from rules."""

import gzip
import json
import os
import shutil
from pathlib import Path

import pytest

from support.harness import own_cgroup, shell, wait_until
from support.service import SANITIZED, Service

ID = "0123456789abcdef" * 4
POD = {"namespace": "shop", "pod": "cart-7d9", "container": "app", "service_name": "shop/app"}
KUBELET_LABELS = {
    "io.kubernetes.pod.namespace": "shop",
    "io.kubernetes.pod.name": "cart-7d9",
    "io.kubernetes.container.name": "app",
}
CONTAINERD = "run/containerd/io.containerd.runtime.v2.task"
CRI_BUNDLE = {
    "linux": {"limit": 2**64 - 1},
    "annotations": {
        "io.kubernetes.cri.sandbox-namespace": "shop",
        "io.kubernetes.cri.sandbox-name": "cart-7d9",
        "io.kubernetes.cri.container-name": "app",
    },
}
DOCKER_FILE = f"var/lib/docker/containers/{ID}/config.v2.json"
DOCKER = {"Name": "/web", "Config": {"Image": "nginx:1", "Env": ["KEY=hunter2"], "Labels": None}}
WEB, UNNAMED = {"container": "web", "service_name": "web"}, {"service_name": "spin"}
PODMAN = "var/lib/containers/storage/overlay-containers"


def docker(name, labels):
    return {"Name": name, "Config": {"Labels": labels}}


RUNTIMES = {
    "docker": (f"system.slice/docker-{ID}.scope", {DOCKER_FILE: DOCKER}, WEB),
    "docker elsewhere": (
        f"docker/{ID}",
        {
            "etc/docker/daemon.json": {"data-root": "/run/d"},
            f"run/d/containers/{ID}/config.v2.json": DOCKER,
        },
        WEB,
    ),
    "docker with userns-remap": (
        f"docker/{ID}",
        {f"var/lib/docker/231072.231072/containers/{ID}/config.v2.json": DOCKER},
        WEB,
    ),
    "docker in kubernetes": (
        f"kubepods/pod1/{ID}",
        {DOCKER_FILE: {"Name": "/k8s_app_x", "Config": {"Labels": KUBELET_LABELS}}},
        POD,
    ),
    "swarm": (
        f"docker/{ID}",
        {DOCKER_FILE: docker("/web.2.x7k1", {"com.docker.swarm.service.name": "web"})},
        WEB,
    ),
    "ecs": (
        f"ecs/task/{ID}",
        {DOCKER_FILE: docker("/ecs-shop-7-web-e4c9", {"com.amazonaws.ecs.container-name": "web"})},
        WEB,
    ),
    "nomad": (
        f"docker/{ID}",
        {DOCKER_FILE: docker("/web-5f1c-77a0", {"com.hashicorp.nomad.alloc_id": "5f1c-77a0"})},
        WEB,
    ),
    "compose run": (
        f"docker/{ID}",
        {DOCKER_FILE: docker("/shop-web-run-9c1e", {"com.docker.compose.oneoff": "True"})},
        dict.fromkeys(["container", "service_name"], "shop-web-run"),
    ),
    "containerd": (
        f"kubepods.slice/cri-containerd-{ID}.scope",
        {f"{CONTAINERD}/k8s.io/{ID}/config.json": CRI_BUNDLE},
        POD,
    ),
    "k3s": (
        f"kubepods/{ID}",
        {f"run/k3s/{CONTAINERD[4:]}/k8s.io/{ID}/config.json": CRI_BUNDLE},
        POD,
    ),
    "nerdctl": (
        f"default/{ID}",
        {f"{CONTAINERD}/default/{ID}/config.json": {"annotations": {"nerdctl/name": "web"}}},
        WEB,
    ),
    "cri-o": (
        f"kubepods.slice/crio-{ID}.scope/container",
        {
            f"run/containers/storage/overlay-containers/{ID}/userdata/config.json": {
                "annotations": KUBELET_LABELS
            },
            f"{PODMAN}/containers.json": [{"id": ID, "names": ["k8s_app_x"]}],
        },
        POD,
    ),
    "only the kubelet": (
        f"kubepods/{ID}",
        {f"var/log/containers/cart-7d9_shop_app-{ID}.log": ""},
        POD,
    ),
    "podman": (
        f"machine.slice/libpod-{ID}.scope/container",
        {
            f"{PODMAN}/volatile-containers.json": [
                {"id": "f" * 64, "names": ["x"]},
                7,
                {"id": ID, "names": ["web"]},
            ]
        },
        WEB,
    ),
    "a hostile name": (
        f"docker/{ID}",
        {DOCKER_FILE: {"Name": "/a\n\x1b[2J"}},
        dict.fromkeys(["container", "service_name"], "a\ufffd\ufffd[2J"),
    ),
    "a damaged file": (f"docker/{ID}", {DOCKER_FILE: "{" * 100000}, UNNAMED),
    "wrong types": (f"docker/{ID}", {DOCKER_FILE: {"Name": 5, "Config": []}}, UNNAMED),
}


class Node:
    """A PID and mount namespace whose /run and /var are the test's own."""

    def __init__(self, harness, build, top):
        self.harness, self.top, self.root = harness, top, harness.directory / "node"
        for folder in ("run", "var/lib", "var/log", "etc"):
            (self.root / folder).mkdir(parents=True)
        shutil.copy("/etc/ld.so.cache", self.root / "etc")
        shutil.copy(build("spin"), harness.directory)
        self.script = [
            shell("mount", "--bind", self.root / name, f"/{name}")
            for name in ("run", "var/lib", "var/log", "etc")
        ]

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content if isinstance(content, str) else json.dumps(content))

    def start(self, cgroup, command="./spin 600 0.3"):
        (self.top / cgroup).mkdir(parents=True, exist_ok=True)
        # The script goes on once the program is in its cgroup.
        ready = f"ready{len(self.script)}"
        inner = f"echo $$ >{shell(self.top / cgroup)}/cgroup.procs; : >{ready}; exec {command}"
        self.script.append(f"{shell('bash', '-ec', inner)} &")
        self.script.append(f"until [ -e {ready} ]; do sleep 0.01; done")

    def snapshot(self, *options, configuration=""):
        (self.harness.directory / "c").write_text(configuration)
        script = "\n".join(self.script)
        return self.harness.snapshot_in_namespace(
            script, "-c", "c", "-F", 499, "-d", 0.5, "--no-kernel", *options
        ).through("c")


@pytest.fixture
def node(harness, build):
    top = (own_cgroup("") or own_cgroup("pids")) / f"lsprofd-test-{os.getpid()}"
    yield Node(harness, build, top)
    harness.close()
    for directory, _, _ in os.walk(top, topdown=False):
        wait_until(lambda d=directory: not Path(d, "cgroup.procs").read_text())
        os.rmdir(directory)


def labels_of(samples, *keys):
    assert samples.total
    found = {tuple((key, s.labels[key]) for key in keys if key in s.labels) for s in samples}
    assert len(found) == 1, found
    return dict(found.pop())


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_container_is_named_from_its_first_sample(node, runtime):
    cgroup, files, expected = RUNTIMES[runtime]
    node.write(files)
    node.start(cgroup)
    assert labels_of(node.snapshot(), *POD, "container_id") == expected | {"container_id": ID}


@pytest.mark.parametrize("kind", ["a user's file", "a pipe"])
def test_only_roots_plain_files_are_believed(node, kind):
    node.write({DOCKER_FILE: DOCKER})
    if kind == "a pipe":
        (node.root / DOCKER_FILE).unlink()
        os.mkfifo(node.root / DOCKER_FILE)
    else:
        os.chown(node.root / DOCKER_FILE, 1000, 1000)
    node.start(f"docker/{ID}")
    assert labels_of(node.snapshot(), *POD) == UNNAMED


USERS = "".join(
    f"{name}:x:{uid}:{uid}::/var/lib/{name}:/bin/sh\n"
    for name, uid in [("ann", 1000), ("bob", 1001)]
)
USERS_PODMAN = ".local/share/containers/storage/overlay-containers/containers.json"


def start_rootless(node, id, session=1000, user=1000):
    """As a runtime does it: in the user's own cgroups, and in a user namespace of their making."""
    become = f"setpriv --reuid {user} --regid {user} --clear-groups unshare -r"
    cgroup = f"user.slice/user-{session}.slice/user@{session}.service/user.slice/libpod-{id}.scope"
    shutil.copy(node.harness.directory / "spin", node.root / "run")
    node.start(cgroup, f"{become} /run/spin 600 0.1")
    node.script.append('until [ "$(cat /proc/$!/comm)" = spin ]; do sleep 0.01; done')


def write_home(node, name, uid, files):
    node.write({"etc/passwd": USERS} | {f"var/lib/{name}/{path}": c for path, c in files.items()})
    for path in (node.root / "var/lib" / name).rglob("*"):
        os.chown(path, uid, uid)


def containers_of(samples):
    keys = "service_name", "container", "container_uid", "namespace", "pod"
    ids = samples.label_values("container_id")
    return {id[0]: labels_of(samples.where(container_id=id), *keys) for id in ids}


def test_rootless_containers_are_named(node):
    ids = [digit * 64 for digit in "1234"]
    write_home(
        node,
        "ann",
        1000,
        {
            USERS_PODMAN: [{"id": ids[0], "names": ["web"]}],
            f".local/share/docker/containers/{ids[1]}/config.v2.json": {"Name": "/db"},
            ".local/share/nerdctl/1935db59/names/default/other": "f" * 64,
            ".local/share/nerdctl/1935db59/names/default/cache": ids[2],
        },
    )
    write_home(
        node,
        "bob",
        1001,
        {
            ".config/docker/daemon.json": {"data-root": "/var/lib/bob/d"},
            f"d/containers/{ids[3]}/config.v2.json": {"Name": "/web"},
        },
    )
    for id, user in zip(ids, [1000, 1000, 1000, 1001], strict=True):
        start_rootless(node, id, user, user)
    assert containers_of(node.snapshot()) == {
        digit: {"service_name": name, "container": name, "container_uid": uid}
        for digit, name, uid in [
            ("1", "web", "1000"),
            ("2", "db", "1000"),
            ("3", "cache", "1000"),
            ("4", "web", "1001"),
        ]
    }


def test_a_rootless_name_escapes_no_exclusion(node):
    write_home(node, "ann", 1000, {USERS_PODMAN: [{"id": ID, "names": ["web"]}]})
    start_rootless(node, ID)
    shutil.copy(node.harness.directory / "spin", node.harness.directory / "other")
    node.start("plain", "./other 600 0.1")
    assert node.snapshot("--exclude-service", "spin").label_values("service_name") == {"other"}


def test_a_user_names_only_their_own_containers_and_no_pod(node):
    bobs, roots, pods, slashed, labelled, linked, guest, damaged = (d * 64 for d in "12345678")
    containers = ".local/share/docker/containers"
    claimed = [{"id": id, "names": ["claimed"]} for id in (bobs, roots, guest)]
    write_home(
        node,
        "ann",
        1000,
        {
            USERS_PODMAN: [*claimed, {"id": slashed, "names": ["shop/app"]}],
            f"{containers}/{labelled}/config.v2.json": docker("/k8s_app", KUBELET_LABELS),
            f"{containers}/{linked}/other": "",
            f"{containers}/{damaged}/config.v2.json": "[" * 100000,
        },
    )
    node.write({DOCKER_FILE: DOCKER, f"{CONTAINERD}/k8s.io/{pods}/config.json": CRI_BUNDLE})
    (node.root / f"var/lib/ann/{containers}/{linked}/config.v2.json").symlink_to(f"/{DOCKER_FILE}")
    start_rootless(node, bobs, 1001, 1001)
    start_rootless(node, guest, session=1001)
    node.start(f"docker/{roots}", "./spin 600 0.1")
    for id in (pods, slashed, labelled, linked, damaged):
        start_rootless(node, id)
    assert containers_of(node.snapshot()) == dict.fromkeys("1234678", UNNAMED) | {
        "5": {"service_name": "app", "container": "app", "container_uid": "1000"}
    }


SESSION = "user.slice/user-1000.slice/user@1000.service"


@pytest.mark.parametrize(
    ("cgroup", "is_named"),
    [
        (f"docker/{ID}/{SESSION}/app.slice", True),
        (f"{SESSION}/{'d/' * 32}docker-{ID}.scope", False),
    ],
)
def test_a_session_counts_only_above_a_container(node, cgroup, is_named):
    node.write({DOCKER_FILE: DOCKER})
    node.start(cgroup)
    assert ("container" in labels_of(node.snapshot(), *POD)) == is_named


def test_a_unit_without_a_name_of_its_own_is_no_service(node):
    node.start("system.slice/run-u17.service")
    assert labels_of(node.snapshot(), "service_name", "unit") == UNNAMED | {
        "unit": "run-u17.service"
    }


def cri_bundle(*names):
    return {"annotations": dict(zip(CRI_BUNDLE["annotations"], names, strict=True))}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--pod cart-*", {"shop/app", "shop/proxy", "test/app"}),
        ("--pod shop/* --exclude-container proxy", {"shop/app", "shop/db"}),
        (f"--container pro* --container {'4' * 12} --container 1*", {"shop/proxy", "shop/db"}),
        ("--exclude-pod shop/cart-7d9", {"test/app", "shop/db", "spin"}),
        ("--container app --exclude-pod test/*", {"shop/app"}),
    ],
)
def test_pods_and_containers_are_selected(node, options, expected):
    pods = ["shop cart-7d9 app", "shop cart-7d9 proxy", "test cart-1 app", "shop db-0 db"]
    for number, names in enumerate(pods, 1):
        id = str(number) * 64
        node.write({f"{CONTAINERD}/k8s.io/{id}/config.json": cri_bundle(*names.split())})
        node.start(f"kubepods/{id}", "./spin 600 0.1")
    node.start("plain", "./spin 600 0.1")
    assert node.snapshot(*options.split()).label_values("service_name") == expected


@pytest.mark.parametrize("selection", ["--service=shop/*", "--pod=cart-*"])
def test_a_name_that_comes_late_is_found_and_can_be_selected(node, selection):
    node.start(f"kubepods/{ID}")
    node.start("other")
    node.script.append(
        f"(sleep 1; mkdir /var/log/containers; : >/var/log/containers/cart-7d9_shop_app-{ID}.log) &"
    )
    assert labels_of(node.snapshot(selection, "-d", 4), *POD) == POD


def test_a_container_is_not_selected_by_its_programs_name(node):
    node.write({DOCKER_FILE: DOCKER})
    node.start(f"docker/{ID}", "bash -c './spin 600 0.3; :'")
    node.start("plain", "bash -c './spin 600 0.3; :'")
    assert node.snapshot("--service", "bash").label_values("container") == {None}


def test_rules_keep_alloys_dashboards_working(node):
    node.write({f"{CONTAINERD}/k8s.io/{ID}/config.json": CRI_BUNDLE})
    node.start(f"kubepods/{ID}")
    node.start("system.slice/api@blue.service")
    configuration = """
        hostname = n1
        label = team=everyone
        [rule pods]
        service = ebpf/{namespace}/{container}
        label = instance={namespace}/{pod}
        rename = host=node
        [rule instances]
        match-unit = api@*
        match-cgroup = */system.slice/*
        service = {service}-{instance}
        label = team=api
        label = where={service} on {host}
        [rule never]
        match-unit = api@*
        match-comm = other
        label = wrong=1
    """
    samples = node.snapshot(configuration=configuration)
    keys = ("service_name", "instance", "host", "node", "team", "where", "wrong")
    assert labels_of(samples.where(pod="cart-7d9"), *keys) == {
        "service_name": "ebpf/shop/app",
        "instance": "shop/cart-7d9",
        "node": "n1",
        "team": "everyone",
    }
    assert labels_of(samples.where(unit="api@blue.service"), *keys) == {
        "service_name": "api-blue",
        "node": "n1",
        "team": "api",
        "where": "api-blue on n1",
    }


PYTHON_RULES = """
    interval = 0.3
    frequency = 199
    series-labels =
    exclude-service = private
    [rule]
    match-cmdline = *python3 */billing.py*
    match-cmdline = *-m billing*
    service = billing
    label = team=money
    [rule]
    match-cmdline = *search.py --token=*
    service = search
    rename = host=node
    [rule]
    match-cmdline = *private.py*
    service = private
"""


def test_python_services_are_told_apart_and_their_arguments_go_nowhere(harness, backend):
    for name in ("billing", "search", "private", "rest"):
        (harness.directory / f"{name}.py").write_text("import os\nos.nice(10)\nwhile True: pass")
    python = "KEY=hunter2 /usr/bin/python3"
    script = f"""{python} ./billing.py & {python} private.py & read go
        {python} search.py --token=hunter2 & {python} rest.py; :"""
    parent = harness.start("sh", "-c", script)
    (harness.directory / "c").write_text(PYTHON_RULES)
    service = Service(
        harness,
        "-c",
        "c",
        "--url",
        backend.url,
        "--hostname",
        "n1",
        "-p",
        parent.pid,
        program=SANITIZED,
    )
    print(file=parent.stdin, flush=True)

    def series():
        return {r.profile.labels["service_name"]: r.profile.labels for r in backend.accepted}

    wait_until(lambda: {"billing", "search", "rest.py"} <= series().keys())
    service.wait_for_windows(3)
    service.stop()
    common = {"__name__": "process_cpu", "__delta__": "false"}
    assert series()["billing"] == common | {
        "service_name": "billing",
        "host": "n1",
        "team": "money",
    }
    assert series()["search"] == common | {"service_name": "search", "node": "n1"}
    services_by_pid = {}
    for sample in (
        sample for window in service.windows() for sample in window.through("Py_BytesMain")
    ):
        services_by_pid.setdefault(sample.labels["pid"], set()).add(sample.labels["service_name"])
    assert sorted(map(len, services_by_pid.values())) == [1, 1, 1]
    sent = [request.body + gzip.decompress(request.parts[1]) for request in backend.requests]
    stored = [gzip.decompress(window.path.read_bytes()) for window in service.windows()]
    assert not any(
        b"hunter2" in data or b"--token" in data for data in [*sent, *stored, service.log.encode()]
    )
