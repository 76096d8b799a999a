"""Labels from OpenTelemetry's thread context and from Go, against the programs' own accounts."""

import platform

import pytest

from support.builder import BUILD, LSPROFD, WORKLOADS
from support.harness import shell
from support.kinds import SPANS, assert_request_shares

OLD_GO = str(BUILD / "packages/old-go/usr/lib/go-1.19/bin/go")
DESCRIPTORS, MODULES = ("gnu2", "gnu") if platform.machine() == "x86_64" else ("desc", "trad")
BUILT_IN = [str(WORKLOADS / "context.c"), "-rdynamic"]
OWN = {"pid", "tid", "comm", "thread_name", "service_name", "host", "unit", "container_id"}


def program_labels(samples):
    return {tuple(sorted((k, v) for k, v in s.labels.items() if k not in OWN)) for s in samples}


def assert_pool(profile):
    assert_request_shares(profile, profile.stdout)
    labelled = profile.through("serve").where(lambda sample: "span_id" in sample.labels)
    assert labelled.total > 0.6 * profile.through("serve").total
    assert labelled.label_values("trace_id") == {"a0" * 16, "a1" * 16}


@pytest.mark.parametrize("flags", [[], ["-no-pie", "-fuse-ld=lld"]], ids=["pie", "fixed"])
def test_the_variable_in_the_program(harness, build, flags):
    profile = harness.snapshot("--", build("requests", *BUILT_IN, *flags), "pool", 1.5)
    assert_pool(profile)
    for term in ("http.route=/cart", f"span_id={SPANS['/cart']}"):
        done = harness.run(LSPROFD, "report", profile.path, "--select", term, "-f", "folded")
        total = sum(int(line.split()[-1]) for line in done.stdout.splitlines())
        assert total == profile.where(span_id=SPANS["/cart"]).total


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("gcc", [f"-mtls-dialect={DESCRIPTORS}"]),
        ("gcc", [f"-mtls-dialect={DESCRIPTORS}", "-DLARGE"]),
        ("gcc", [f"-mtls-dialect={MODULES}", "-DLARGE"]),
        ("gcc", ["-ftls-model=initial-exec", "-Wl,-Bsymbolic"]),
        ("musl-gcc", [f"-mtls-dialect={DESCRIPTORS}"]),
        ("musl-gcc", [f"-mtls-dialect={MODULES}"]),
    ],
    ids=["descriptor", "dynamic-descriptor", "module", "offset", "musl-descriptor", "musl-module"],
)
def test_the_variable_in_a_library_that_is_on_no_stack(harness, build, compiler, flags):
    library = build("context", "-shared", "-fPIC", *flags, compiler=compiler)
    assert_pool(harness.snapshot("--", build("requests", compiler=compiler), "pool", 2.5, library))


def test_only_programs_without_a_context_are_spared_the_first_look(harness, build):
    def looks(*command):
        """The runs overlap. None comes to its 128th sample, or lives for two seconds."""
        script = f"for i in $(seq 12); do {shell(*command)} & sleep 0.3; done; wait"
        return harness.snapshot("-F", 97, "--", "sh", "-c", script).counters["context_reads"]

    assert 4 <= looks(build("spin"), 0.1, 0.2) < 12
    assert looks(build("requests"), "pool", 0.4, build("context", "-shared", "-fPIC")) >= 12


def test_attributes_of_a_process_that_ends_between_two_drains(harness, build):
    script = f"for i in $(seq 8); do {build('requests', *BUILT_IN)} pool 0.6; done"
    profile = harness.snapshot("-F", 7, "--", "sh", "-c", script)
    labelled = profile.where(lambda sample: "span_id" in sample.labels)
    assert labelled.total >= 3
    assert (
        labelled.where(lambda sample: "http.route" in sample.labels).total >= 0.6 * labelled.total
    )


def test_the_variable_in_a_rust_program(harness, build):
    linked = [build("context", "-c", "-fPIC"), "-Wl,--export-dynamic-symbol=otel_thread_ctx_v1"]
    program = build.rust(*(f"-Clink-arg={word}" for word in linked), name="spans")
    profile = harness.snapshot("--", program, 2)
    served = profile.through("spans::serve").where(lambda sample: "span_id" in sample.labels)
    assert served.total > 300 and served.label_values("span_id") == set(SPANS.values())
    share = served.where(span_id=SPANS["/search"]).total / served.total
    assert share == pytest.approx(0.75, abs=max(0.05, 2 / served.total**0.5))


def test_odd_records(harness, build):
    profile = harness.snapshot("--", build("requests", *BUILT_IN), "odd", 0.4)

    def commonest(name):
        stage = profile.through(name).where(lambda sample: sample.user[-1] == name)
        assert stage.total > 100
        counts = {next(iter(program_labels([sample]))): 0 for sample in stage}
        for sample in stage:
            counts[next(iter(program_labels([sample])))] += sample.count
        return dict(max(counts, key=counts.get))

    assert commonest("not_valid") == commonest("wild_pointer") == {}
    assert commonest("odd_values") == {
        "http.route": "\ufffd[2J\ufffd\ufffd",
        "program_service_name": "other",
        "long": "x" * 192 + "...",
        "span_id": "10" * 8,
        "trace_id": "a0" * 16,
    }
    assert commonest("many_values") == {f"k{number}": "v" for number in range(16)}
    assert commonest("too_large") == {"span_id": "11" * 8, "trace_id": "a1" * 16}
    assert profile.label_values("service_name") == {"requests"}
    assert profile.counters["labels_cut"] > 300 and profile.counters["context_reads"] < 20


def test_they_can_be_left_out(harness, build):
    program = build("requests", *BUILT_IN)
    profile = harness.snapshot("--no-program-labels", "--", program, "pool", 0.5)
    assert program_labels(profile) == {()} and not profile.counters["context_reads"]


def test_a_request_that_waits(harness, build):
    process = harness.start(build("requests", *BUILT_IN), "asleep", 600)
    process.stdout.readline()
    (sample,) = harness.snapshot("--profile", "wall", "-d", 0.5, "-p", process.pid)
    assert (sample.labels["http.route"], sample.labels["span_id"]) == ("/cart", SPANS["/cart"])


@pytest.mark.parametrize(
    ("tool", "flags", "count"),
    [
        ("go", ["-ldflags=-s -w"], 4),
        ("go", ["-buildmode=pie", "-ldflags=-linkmode=external"], 16),
        (OLD_GO, ["-ldflags=-s -w"], 4),
        (OLD_GO, ["-ldflags=-linkmode=external"], 14),
    ],
    ids=["stripped", "external", "old-stripped", "old-external"],
)
def test_go(harness, build, tool, flags, count):
    cgo = {"CGO_ENABLED": str(int("external" in flags[-1])), "CC": "gcc"}
    program = build.go(*flags, tool=tool, folder="go_requests", **cgo)
    profile = harness.snapshot("--", program, 1.5, count)
    assert_request_shares(profile, profile.stdout, "main.serve")
    assert program_labels(profile.through("main.unlabelled")) == {()}
    common = {"program_pod": "mine", "long": "x" * 192 + "..."}
    common |= {f"k{number}": f"v{number}" for number in range(4, count)}
    assert program_labels(profile.through("main.serve")) == {
        (),
        *(
            tuple(sorted((common | {"http.route": route, "span_id": span}).items()))
            for route, span in SPANS.items()
        ),
    }


@pytest.mark.parametrize("listed", [False, True])
def test_spans_stay_on_samples_and_other_labels_are_series_only_if_listed(
    harness, build, backend, listed
):
    options = ["--url", backend.url, *["--series-labels", "http.route"] * listed]
    profile = harness.snapshot(*options, "--", build("requests", *BUILT_IN), "pool", 1)
    series = backend.series()
    assert {one.labels.get("http_route") for one in series} - {None} == set(SPANS if listed else ())
    assert {key for one in series for sample in one for key in sample.labels} == {"span_id"}
    for span in SPANS.values():
        pushed = sum(one.where(span_id=span).sum("cpu") for one in series)
        assert pushed == profile.where(span_id=span).sum("cpu") > 0
