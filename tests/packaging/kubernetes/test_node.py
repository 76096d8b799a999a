"""The image and the chart in one guest, by the commands of docs/rollout.md."""

import json
import time

import pytest
import yaml
from node import Node, documented
from test_service import has_chain

from support.profiles import Profile

# The first test of the cluster also waits for the cluster to start, under emulation.
pytestmark = pytest.mark.timeout(1800)

KUBECTL = "kubectl -n lsprofd"
POD = {"namespace": "shop", "pod": "checkout-0", "container": "api"}
WORKLOAD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"namespace": "shop", "name": "checkout-0"},
    "spec": {
        "automountServiceAccountToken": False,
        "securityContext": {"runAsUser": 1000},
        "containers": [
            {"name": name, "image": "localhost/workload:1", "command": ["/spin", "1e6", "0.1"]}
            for name in ("api", "vault")
        ],
    },
}
# Under emulation, reading the names of the cluster's own programs would take minutes.
QUICK = {"interval": "5s", "cpu-limit": "off", "pod": ["shop/*"]}
VALUES = {
    "url": "https://pyroscope:4443",
    "username": 1234567,
    "credentials": {
        "password": {"secret": "backend"},
        "headers": {"secret": "backend"},
        "ca": {"secret": "backend"},
        "clientCertificate": {"secret": "client"},
    },
    "labels": {"cluster": 'it\'s "one" # 1'},
    "config": {"exclude-service": ["shop/vault"]},
    "rules": [{"name": "team", "match": {"namespace": "shop"}, "labels": {"team": "{container}s"}}],
}


@pytest.fixture(scope="module")
def node(workspace, build):
    (workspace / "node").mkdir()
    node = Node(workspace / "node", build)
    try:
        node.run("start-node; tar -xf chart.tar; mkdir build; mv lsprofd-*.tar build")
        yield node
    finally:
        node.close()


@pytest.mark.parametrize("engine", ["podman", "docker"])
def test_the_image_profiles_the_host_and_its_containers(node, engine):
    if engine == "docker":
        node.run("systemd-run -q --unit dockerd -p Type=notify dockerd")
    try:
        node.run(f"""{engine} load -i workload.tar
            {engine} run -d --name billing-{engine} localhost/workload:1 /spin 1e6 0.2""")
        node.run(documented("sudo podman load").replace("podman", engine))
        series = node.pushed(has_chain, service_name=f"billing-{engine}", host="node-1")
        assert series.labels["container"] == f"billing-{engine}"
        assert json.loads(node.run(f"{engine} exec lsprofd lsprofd status --json"))["healthy"]
        # The image's own bundle is where libcurl looks.
        check = f"{engine} exec lsprofd lsprofd check --url https://pyroscope:4443"
        deadline = time.monotonic() + 300
        # Under emulation the handshake can time out while the daemon first reads the host's files.
        while "Timeout was reached" in (output := node.attempt(check)[1].decode()):
            assert time.monotonic() < deadline, output
        assert "certificate problem" in output
        node.run(f"{engine} stop lsprofd")
        assert json.loads(node.run(f"{engine} inspect lsprofd"))[0]["State"]["ExitCode"] == 0
    finally:
        node.attempt(f"{engine} rm -f lsprofd billing-{engine}; systemctl stop dockerd")


@pytest.fixture(scope="module")
def cluster(node):
    """With the chart installed as the manual says, and a pod to profile."""
    node.run("for file in workload.tar build/*.tar; do ctr -n k8s.io images import $file; done")
    node.run("start-cluster")
    node.write("workload.json", json.dumps(WORKLOAD))
    node.run("""kubectl create namespace shop
        kubectl -n shop wait --for create serviceaccount/default --timeout 5m
        kubectl apply -f workload.json
        kubectl -n shop wait --for condition=Ready pod/checkout-0 --timeout 5m""")
    install = documented("kubectl create namespace").strip()
    node.run(install + " --set 'config.exclude-exe={/opt/*,containerd*}'")
    return node


def upgrade(cluster, values):
    """Returns a time after which only the new pod pushes."""
    config = QUICK | values.get("config", {})
    cluster.write("values.yaml", yaml.safe_dump(values | {"config": config}))
    cluster.run(documented("helm upgrade"))
    return cluster.now()


@pytest.fixture(scope="module")
def secrets(cluster):
    cluster.run(f"""{KUBECTL} create secret tls client --cert client.crt --key client.key
        {KUBECTL} create secret generic backend --from-literal password=first --from-file ca.crt \\
            --from-literal 'headers=X-Team: a'""")


def test_a_pods_profile_arrives_with_its_names(cluster):
    series = cluster.pushed(has_chain, cluster.now(), service_name="shop/api")
    assert (POD | {"host": "node-1"}).items() <= series.labels.items()
    pod = json.loads(cluster.run(f"{KUBECTL} get pods -o json"))["items"][0]
    assert pod["status"]["containerStatuses"][0]["restartCount"] == 0
    port = pod["metadata"]["annotations"]["prometheus.io/port"]
    route = f"/api/v1/namespaces/lsprofd/pods/{pod['metadata']['name']}:{port}/proxy/metrics"
    assert "\nlsprofd_healthy 1\n" in cluster.run(f"kubectl get --raw {route}")
    cluster.run(documented("kubectl -n lsprofd exec"))


@pytest.mark.parametrize(
    ("selection", "services"),
    [
        ("--pod shop/checkout-0", {"shop/api", "shop/vault"}),
        ("--container vault", {"shop/vault"}),
    ],
)
def test_a_snapshot_selects_by_pod_and_container(cluster, selection, services):
    snapshot = f"{KUBECTL} exec daemonset/lsprofd -- lsprofd -d 10s {selection} -o -"
    status, output = cluster.attempt(f"{snapshot} 2>errors || ! cat errors")
    assert status == 0, output
    profile = Profile(output)
    assert set(profile.label_values("service_name")) == services
    assert set(profile.where(has_chain).label_values("service_name")) == services


def test_new_values_restart_the_pod_and_a_new_secret_needs_no_restart(cluster, secrets):
    since = upgrade(cluster, VALUES)
    series = cluster.pushed(has_chain, since, team="apis", **POD, **VALUES["labels"])
    assert "Authorization: Basic MTIzNDU2NzpmaXJzdA==\r\n" in series.headers
    assert "X-Team: a\r\n" in series.headers and "Host: pyroscope:4443\r\n" in series.headers

    pods = f"{KUBECTL} get pods -o jsonpath={{..containerID}}"
    before = cluster.run(pods)
    cluster.run(
        f"""{KUBECTL} patch secret backend -p '{{"stringData": {{"password": "second"}}}}'"""
    )
    deadline, seen = time.monotonic() + 300, []
    while not any("Basic MTIzNDU2NzpzZWNvbmQ=" in one.headers and has_pod(one) for one in seen):
        assert time.monotonic() < deadline, cluster.journal()
        time.sleep(2)
        seen += [one for one in cluster.pushes() if one.time >= since]
    assert cluster.run(pods) == before
    assert "shop/vault" not in {one.labels["service_name"] for one in seen}


def has_pod(series):
    return POD.items() <= series.labels.items()


def test_what_waits_on_a_node_outlasts_the_release(cluster):
    values = {"url": "http://pyroscope:1", "labels": {"era": "old"}}
    upgrade(cluster, values)
    time.sleep(30)
    cluster.run(f"""helm -n lsprofd uninstall lsprofd
        {KUBECTL} wait --for delete pods --all --timeout 5m""")
    assert not [one for one in cluster.pushes() if "era" in one.labels]
    upgrade(cluster, {"url": "http://pyroscope:4040"})
    cluster.pushed(era="old", **POD)


def test_sys_admin_can_be_left_out(cluster):
    cluster.run("echo 2 >/proc/sys/kernel/perf_event_paranoid")
    since = upgrade(cluster, {"url": "http://pyroscope:4040", "sysAdmin": False})
    cluster.pushed(has_chain, since, **POD)
