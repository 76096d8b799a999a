"""Starts real backends on loopback, and asks them for what they hold."""

import base64
import gzip
import json
import os
import time
import urllib.request
from datetime import UTC, datetime
from urllib.parse import urlencode

from support import profiles
from support.harness import free_port, wait_until

CPU = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
HOST = "127.0.0.1"


def selector(labels):
    return "{" + ",".join(f"{key}={json.dumps(value)}" for key, value in labels.items()) + "}"


class Server:
    def __init__(self, harness, name):
        self.harness, self.port, self.folder = harness, free_port(), harness.directory / name
        self.url, self.headers = f"http://{HOST}:{self.port}", {}
        self.folder.mkdir()

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = self.harness.start(
                *self.command, cwd=self.folder, stdout=log, stderr=log
            )
        wait_until(self.is_ready, 120)
        sockets = self.harness.run("ss", "-Hlntup").stdout.splitlines()
        ours = [line.split()[4] for line in sockets if f"pid={self.process.pid}," in line]
        assert ours and all(address.startswith(f"{HOST}:") for address in ours), ours
        return self

    def stop(self):
        self.process.terminate()
        self.harness.finish(self.process)

    def is_ready(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()[-3000:]
        try:
            return self.ask(self.ready_path) is not None
        except OSError:
            time.sleep(0.3)
            return False

    def ask(self, path, body=None, headers=()):
        request = urllib.request.Request(self.url + path, body, self.headers | dict(headers))
        with urllib.request.urlopen(request, timeout=60) as answer:
            return answer.read()


class Pyroscope(Server):
    ready_path = "/ready"

    def __init__(self, harness, storage, *flags):
        super().__init__(harness, "pyroscope")
        grpc, gossip, raft = free_port(), free_port(), f"{HOST}:{free_port()}"
        settings = {
            "architecture.storage": storage,
            "usage-stats.enabled": "false",
            "self-profiling.disable-push": "true",
            "tracing.enabled": "false",
            "server.http-listen-port": self.port,
            "server.grpc-listen-port": grpc,
            "memberlist.bind-port": gossip,
            "memberlist.advertise-port": gossip,
            "storage.backend": "filesystem",
            "storage.filesystem.dir": self.folder / "blocks",
        }
        addresses = ["server.http-listen-address", "server.grpc-listen-address"]
        addresses += [
            "memberlist.bind-addr",
            "memberlist.advertise-addr",
            "query-frontend.instance-addr",
        ]
        rings = ["distributor.ring", "overrides-exporter.ring"]
        if storage == "v2":
            addresses.append("segment-writer.lifecycler.addr")
            settings |= dict.fromkeys(
                ["metastore.address", "query-backend.address"], f"{HOST}:{grpc}"
            )
            settings |= {
                f"metastore.raft.{key}": raft
                for key in ("bind-address", "advertise-address", "server-id")
            }
            settings |= {"metastore.min-ready-duration": 0, "segment-writer.min-ready-duration": 0}
        else:
            addresses.append("ingester.lifecycler.addr")
            rings += ["query-scheduler.ring", "compactor.ring", "store-gateway.sharding-ring"]
            settings |= {"write-path": "ingester", "ingester.min-ready-duration": 0}
        settings |= dict.fromkeys([*addresses, *(f"{ring}.instance-addr" for ring in rings)], HOST)
        self.command = [
            os.environ["PYROSCOPE"],
            *(f"-{k}={v}" for k, v in settings.items()),
            *flags,
        ]

    def total(self, method, profile_type, labels, **more):
        body = {"profileTypeID": profile_type, "labelSelector": selector(labels), **more}
        body |= {"start": int(time.time() - 600) * 1000, "end": int(time.time() + 1) * 1000}
        path, headers = f"/querier.v1.QuerierService/{method}", {"Content-Type": "application/json"}
        found = json.loads(self.ask(path, json.dumps(body).encode(), headers))
        return int(found.get("flamegraph", {}).get("total", 0))

    def query(self, labels, start, end, profile_type=CPU):
        body = {"profileTypeID": profile_type, "labelSelector": selector(labels), "maxNodes": -1}
        body |= {"start": int(start * 1000), "end": int(end * 1000)}
        path = "/querier.v1.QuerierService/SelectMergeProfile"
        found = json.loads(
            self.ask(path, json.dumps(body).encode(), {"Content-Type": "application/json"})
        )
        names = {f["id"]: found["stringTable"][int(f["name"])] for f in found.get("function", [])}
        lines = {
            place["id"]: [names[line["functionId"]] for line in place["line"]]
            for place in found.get("location", [])
        }
        return [
            (
                [name for place in sample["locationId"] for name in lines[place]][::-1],
                int(sample["value"][0]),
            )
            for sample in found.get("sample", [])
        ]


class Parca(Server):
    ready_path = "/api/profiles/types"
    cpu = CPU

    def __init__(self, harness):
        super().__init__(harness, "parca")
        bucket = {"type": "FILESYSTEM", "config": {"directory": str(self.folder / "bucket")}}
        (self.folder / "parca.yaml").write_text(json.dumps({"object_storage": {"bucket": bucket}}))
        self.command = [
            os.environ["PARCA"],
            f"--http-address={HOST}:{self.port}",
            f"--debuginfo-cache-dir={self.folder}",
            "--debuginfod-upstream-servers=",
            f"--profile-share-server={HOST}:1",
        ]

    def query(self, labels, start, end):
        def stamp(seconds):
            return datetime.fromtimestamp(seconds, UTC).isoformat()

        query = {"mode": "MODE_MERGE", "report_type": "REPORT_TYPE_PPROF"}
        query |= {
            "merge.query": f"{self.cpu}:delta{selector(labels)}",
            "merge.start": stamp(start),
            "merge.end": stamp(end),
        }
        data = base64.b64decode(
            json.loads(self.ask(f"/api/profiles/query?{urlencode(query)}"))["pprof"]
        )
        profile = profiles.Profile(data if data[:2] == b"\x1f\x8b" else gzip.compress(data))
        return [
            ([frame.name for frame in sample.frames], sample.values["cpu"]) for sample in profile
        ]


class Collector(Server):
    """Writes what it decodes to a file, as JSON, and passes it on if it is given a URL."""

    def __init__(self, harness, onward=None, **grpc):
        super().__init__(harness, "collector")
        grpc_address = f"{HOST}:{free_port()}"
        self.urls = {"otlp": self.url, "otlp-grpc": f"http://{grpc_address}"}
        ports = {"http": {"endpoint": f"{HOST}:{self.port}"}, "grpc": {"endpoint": grpc_address}}
        ports["grpc"] |= grpc
        exporters = {"file": {"path": "profiles.json", "flush_interval": "100ms"}}
        exporters |= {"otlp_http": {"endpoint": onward}} if onward else {}
        pipeline = {"receivers": ["otlp"], "exporters": list(exporters)}
        settings = {"receivers": {"otlp": {"protocols": ports}}, "exporters": exporters}
        settings["service"] = {
            "telemetry": {"metrics": {"level": "none"}},
            "pipelines": {"profiles": pipeline},
        }
        (self.folder / "config.yaml").write_text(json.dumps(settings))
        gate = "--feature-gates=service.profilesSupport"
        self.command = [os.environ["OTELCOL"], "--config=config.yaml", gate]

    def is_ready(self):
        log = (self.folder / "log").read_text()
        assert self.process.poll() is None, log[-3000:]
        return "Everything is ready" in log

    def query(self, labels, start, end):
        lines = (self.folder / "profiles.json").read_text().split("\n")[:-1]
        for request in map(json.loads, lines):
            (resource,), tables = request["resourceProfiles"], request["dictionary"]

            def text(message, field, strings=tables["stringTable"]):
                return message.get(field) or strings[message[f"{field}Strindex"]]

            given = {
                text(pair, "key").replace(".", "_"): text(pair["value"], "stringValue")
                for pair in resource["resource"]["attributes"]
            }
            (profile,) = resource["scopeProfiles"][0]["profiles"]
            if (
                labels.items() <= given.items()
                and start <= int(profile["timeUnixNano"]) / 1e9 < end
            ):
                for sample in profile["samples"]:
                    (count,) = sample["values"]
                    yield self.names(tables, sample), int(count) * int(profile["period"])

    @staticmethod
    def names(tables, sample):
        return [
            tables["stringTable"][tables["functionTable"][line["functionIndex"]]["nameStrindex"]]
            for index in tables["stackTable"][sample["stackIndex"]]["locationIndices"]
            for line in tables["locationTable"][index]["lines"]
        ][::-1]
