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


def test_a_unit_without_a_name_of_its_own_is_no_service(node):
    node.start("system.slice/run-u17.service")
    assert labels_of(node.snapshot(), "service_name", "unit") == UNNAMED | {
        "unit": "run-u17.service"
    }


def cri_bundle(namespace, pod, container):
    return {"annotations": dict(zip(CRI_BUNDLE["annotations"], (namespace, pod, container)))}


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

    wait_until(
        lambda: (
            {"billing", "search"} < series().keys() and any("python" in name for name in series())
        )
    )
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
