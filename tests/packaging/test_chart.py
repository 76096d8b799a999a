"""What Helm makes of the chart, and what lsprofd makes of that. kubernetes/ installs it."""

import json
import re
import subprocess

import pytest
import yaml

from support.builder import BUILD, LSPROFD, ROOT
from support.harness import wait_until
from support.service import Service

CHART = ROOT / "packaging/chart"
HELM = BUILD / "helm/bin/helm"
CREDENTIALS = "/etc/lsprofd-credentials"

# Each means something to lsprofd.conf, to YAML, to Helm or to Kubernetes.
AWKWARD = [
    "a # b ; c",
    "  spaces around  ",
    "a=b, c=d",
    '"quoted"',
    'it\'s "both"',
    "'\"“three”",
    "‘curly’",
    "[rule x]",
    "key: - &a *b |",
    "$(NODE_NAME) \\n %s",
    "1e3",
    "日本語",
]


def helm_template(values, *options):
    command = [HELM, "template", "lsprofd", CHART, "-n", "ops", "-f", "-", *options]
    text = json.dumps(values, ensure_ascii=False)
    return subprocess.run(command, input=text, capture_output=True, text=True)


class Release:
    def __init__(self, **values):
        done = helm_template(values)
        assert done.returncode == 0, done.stderr
        self.objects = {found["kind"]: found for found in yaml.safe_load_all(done.stdout) if found}
        self.configuration = self.objects["ConfigMap"]["data"]["lsprofd.conf"]
        self.metadata, self.pod = map(
            self.objects["DaemonSet"]["spec"]["template"].get, ("metadata", "spec")
        )
        (self.container,) = self.pod["containers"]
        self.volumes = {volume["name"]: volume for volume in self.pod["volumes"]}

    def mount(self, directory, secrets):
        """Lays out the volumes as a kubelet would, and returns the configuration's path."""
        mounts = {mount["name"]: mount["mountPath"] for mount in self.container["volumeMounts"]}
        assert set(mounts) == set(self.volumes) and mounts["configuration"] == "/etc/lsprofd"
        if secrets:
            assert mounts["credentials"] == CREDENTIALS
            for source in self.volumes["credentials"]["projected"]["sources"]:
                (item,) = source["secret"]["items"]
                (directory / item["path"]).write_text(
                    secrets[source["secret"]["name"]][item["key"]]
                )
        path = directory / "lsprofd.conf"
        path.write_text(self.configuration.replace(CREDENTIALS, str(directory)))
        return path


def first_push(harness, backend, build, release, secrets=None):
    spin = harness.start(build("spin"), 600, 0.3)
    path = release.mount(harness.directory, secrets)
    service = Service(harness, "-c", path, "-p", spin.pid, "--interval", "300ms")
    wait_until(lambda: backend.accepted)
    service.stop()
    return backend.accepted[0]


@pytest.fixture(scope="module")
def default():
    return Release()


def test_helm_has_no_complaint():
    done = subprocess.run([HELM, "lint", "--strict", CHART], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_defaults_agree_with_the_unit_and_the_program(default, version, tmp_path):
    unit = (ROOT / "packaging/lsprofd.service").read_text()
    granted = [*re.findall(r"^AmbientCapabilities=CAP_(\w+)$", unit, re.M), "SYS_RESOURCE"]
    assert default.container["securityContext"]["capabilities"] == {"drop": ["ALL"], "add": granted}
    assert default.container["image"] == f"localhost/lsprofd:{version}"
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["version"] == version
    # Another folder would leave each node's history behind.
    assert default.volumes["state"]["hostPath"]["path"] == "/var/lib/lsprofd-pod"
    assert set(default.objects) == {"ConfigMap", "DaemonSet"}
    subprocess.run(
        [LSPROFD, "check", "--config-only", "-c", default.mount(tmp_path, None)], check=True
    )


def test_the_schema_has_each_key_and_protocol_of_the_program():
    schema = json.loads((CHART / "values.schema.json").read_text())["properties"]
    reference = (ROOT / "docs/reference.md").read_text()
    set_elsewhere = {*schema, "label", "hostname", "listen", "state-dir"}
    keys = {
        key: {"$ref": "#/definitions/" + ("repeatable" if "Repeatable." in row else "single")}
        for row, key in re.findall(r"^\|(.*)\| `(\S+)` \|$", reference, re.M)
        if key not in set_elsewhere and not key.endswith("-file")
    }
    assert len(keys) > 30
    assert {key: schema["config"]["properties"].get(key) for key in keys} == keys
    completions = (BUILD / "share/lsprofd.bash").read_text()
    protocols = re.search(r"\[--protocol\]='choice (.*)'", completions)[1].split()
    assert set(protocols) <= set(schema["protocol"]["enum"])


def test_text_arrives_as_it_was_written(harness, backend, build):
    labels = {f"l{number}": text for number, text in enumerate(AWKWARD)}
    of_rule = {f"r{number}": text for number, text in enumerate(AWKWARD[:7])}
    rules = [
        {"name": "no", "match": {"exe": "spin", "cmdline": "* # *"}, "service": "wrong"},
        {"name": "yes", "match": {"exe": ["a, b", "sp*"]}, "service": "'{exe}' # 1"},
        {"name": "all", "labels": of_rule, "rename": {"host": "node"}},
    ]
    config = {"exclude-comm": AWKWARD, "no-kernel": True, "retention-size": 1 << 31}
    labels["helm"] = "{{ .Chart.Name }}"
    release = Release(url=backend.url, labels=labels, rules=rules, config=config)
    found = first_push(harness, backend, build, release).profile.labels
    wanted = labels | of_rule | {"service_name": "'spin' # 1"}
    assert {key: found.get(key) for key in wanted} == wanted
    assert "node" in found and "host" not in found


@pytest.mark.parametrize(
    ("values", "authorization"),
    [
        (
            {"username": 1234567, "credentials": {"password": {"secret": "one"}}},
            "Basic MTIzNDU2Nzpw",
        ),
        ({"credentials": {"token": {"secret": "one", "key": "other"}}}, "Bearer t"),
    ],
)
def test_credentials_come_from_secrets(harness, backend, build, values, authorization):
    secrets = {"one": {"password": "p", "other": "t"}, "two": {"headers": "X-Team: a\n"}}
    credentials = values["credentials"] | {"headers": {"secret": "two"}}
    values = values | {"credentials": credentials, "protocol": "ingest", "tenant": 7654321}
    release = Release(url=backend.url, **values)
    request = first_push(harness, backend, build, release, secrets)
    assert request.path.startswith("/ingest?")
    sent = [request.headers[name] for name in ("Authorization", "X-Team", "X-Scope-OrgID")]
    assert sent == [authorization, "a", "7654321"]


def test_certificates_and_the_token_of_the_page_come_from_secrets(tmp_path):
    names = {"ca": "trust", "clientCertificate": "client", "pageToken": "page"}
    release = Release(credentials={key: {"secret": name} for key, name in names.items()})
    secrets = {"trust": {"ca.crt": "1"}, "client": {"tls.crt": "2", "tls.key": "3"}}
    text = release.mount(tmp_path, secrets | {"page": {"token": "4"}}).read_text()
    files = re.findall(r"^(\S+)-file = (.*)", text, re.M)
    contents = {key: (tmp_path / path).read_text() for key, path in files}
    assert contents == {"ca": "1", "cert": "2", "key": "3", "listen-token": "4"}


def test_only_a_changed_configuration_restarts_the_pods(default):
    assert Release().metadata == default.metadata
    assert Release(config={"frequency": 49}).metadata != default.metadata


def test_the_pods_are_scraped_in_one_way(default):
    assert default.metadata["annotations"]["prometheus.io/port"] == "9474"
    monitor = {"enabled": True, "labels": {"release": "main"}, "interval": "1m"}
    release = Release(
        metrics={"port": 9000, "podMonitor": monitor}, podLabels={"app.kubernetes.io/name": "x"}
    )
    assert "prometheus.io/scrape" not in release.metadata["annotations"]
    monitor = release.objects["PodMonitor"]
    assert monitor["metadata"]["labels"]["release"] == "main"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= release.metadata["labels"].items()
    (endpoint,) = monitor["spec"]["podMetricsEndpoints"]
    assert release.container["ports"] == [{"name": endpoint["port"], "containerPort": 9000}]
    assert endpoint["interval"] == "1m" and "listen = :9000\n" in release.configuration


def test_values_for_the_pod_reach_it():
    of_pod = {
        "tolerations": [{"key": "gpu", "operator": "Exists"}],
        "imagePullSecrets": [{"name": "registry"}],
        "priorityClassName": "system-node-critical",
        "serviceAccountName": "profiler",
        "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}},
    }
    variable = {"name": "OTEL_EXPORTER_OTLP_ENDPOINT", "value": "http://$(NODE_NAME):4317"}
    digest = "sha256:" + "0" * 64
    release = Release(
        **of_pod,
        image={"repository": "registry.example/lsprofd", "digest": digest},
        protocol="otlp-grpc",
        env=[variable],
        envFrom=[{"secretRef": {"name": "otel"}}],
        resources={"limits": {"memory": "2Gi"}},
        sysAdmin=False,
    )
    assert {key: release.pod[key] for key in of_pod} == of_pod
    container = release.container
    assert container["image"] == f"registry.example/lsprofd@{digest}"
    assert container["env"][1:] == [variable]
    assert container["envFrom"] == [{"secretRef": {"name": "otel"}}]
    assert container["resources"]["limits"] == {"memory": "2Gi"}
    assert "SYS_ADMIN" not in container["securityContext"]["capabilities"]["add"]
    assert container["securityContext"]["allowPrivilegeEscalation"] is False


@pytest.mark.parametrize(
    ("values", "phrase"),
    [
        ({"ulr": "http://a"}, "'ulr' not allowed"),
        ({"protocol": "otel"}, "must be one of"),
        ({"config": {"frequncy": 49}}, "'frequncy' not allowed"),
        ({"config": {"state-dir": "/tmp"}}, "'state-dir' not allowed"),
        ({"config": {"profile": ["cpu", "wall"]}}, "/config/profile"),
        ({"config": {"exclude-comm": ["vault", ""]}}, "/config/exclude-comm/1"),
        ({"config": {"exclude-comm": "a\nlisten-open"}}, "/config/exclude-comm"),
        ({"url": "http://a\rinsecure"}, "/url"),
        ({"labels": {"a": "b\tc"}}, "/labels/a"),
        ({"labels": {"version": 1.10}}, "want string"),
        ({"labels": {"a=b": "c"}}, "a=b"),
        ({"labels": {"a": "\"'”’"}}, "every kind of quote"),
        ({"rules": [{"name": "a", "match": {"exec": "b"}, "service": "c"}]}, "'exec' not allowed"),
        ({"rules": [{"name": "a", "match": {"exe": []}, "service": "c"}]}, "/match/exe"),
        ({"rules": [{"name": "a]\n[lsprofd", "service": "c"}]}, "/rules/0/name"),
        ({"rules": [{"name": "a"}]}, "does nothing"),
        ({"credentials": {"password": "hunter2"}}, "/credentials/password"),
        ({"credentials": {"password": {"secret": "a"}}}, "go together"),
        ({"username": "a"}, "go together"),
        (
            {"username": "a", "credentials": dict.fromkeys(("password", "token"), {"secret": "a"})},
            "not both",
        ),
        ({"resources": {"limits": {"memroy": "2Gi"}}}, "'memroy' not allowed"),
    ],
)
def test_a_mistake_is_refused(values, phrase):
    done = helm_template(values)
    assert done.returncode == 1 and phrase in done.stderr, done.stderr
