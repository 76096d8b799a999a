"""While an exclusion depends on a fact that is not known, a sample keeps only its weight."""

import gzip
import shutil
import signal

import pytest
from test_labels import ID, node  # noqa: F401

from support import profiles
from support.builder import LSPROFD
from support.harness import OWN_NAMESPACE, shell, wait_for_sampling

MARKER = "[truncated: may be excluded]"
WITHHELD = [MARKER], [MARKER, "[waiting for a CPU]"]
OTHER_ID = "fedcba9876543210" * 4


def assert_only_weight_is_left(profile, *secrets):
    stored = gzip.decompress(profile.path.read_bytes())
    assert not [secret for secret in secrets if secret.encode() in stored]
    withheld = profile.where(comm="[withheld]")
    assert withheld and all(s.user in WITHHELD and not s.kernel for s in withheld)
    assert withheld.label_values("pid") == withheld.label_values("container_id") == {None}
    return withheld


@pytest.mark.parametrize(
    ("kind", "exclusion"),
    [("cpu", "service=shop/vault"), ("wall", "service=shop/vault"), ("cpu", "container=vault")],
)
def test_a_container_whose_name_comes_late(harness, build, node, kind, exclusion):  # noqa: F811
    shutil.copy(build("spin", "-DLEAF=unseal"), harness.directory / "keeper")
    node.start(f"kubepods/{ID}", "./keeper 600 0.3")
    node.start(f"kubepods/{ID}", "sleep 600")
    node.start(f"kubepods/{OTHER_ID}")
    links = [f"p_shop_vault-{ID}.log", f"p_shop_app-{OTHER_ID}.log"]
    naming = (
        f"sleep 0.5; mkdir /var/log/containers; cd /var/log/containers; {shell('touch', *links)}"
    )
    script = "\n".join(node.script)
    options = [f"--exclude-{exclusion}", "--profile", kind, "--all"]
    profile = harness.snapshot_in_namespace(
        script, *options, "-F", 199, "--", "sh", "-c", f"{naming}; sleep 2"
    )
    assert_only_weight_is_left(profile, "unseal", "keeper", ID)
    assert profile.through("c").label_values("service_name") == {"shop/app"}


def test_a_container_that_never_gets_a_name(harness, build, node):  # noqa: F811
    """After 15 s, lsprofd no longer expects a name."""
    shutil.copy(build("spin", "-DLEAF=unseal"), harness.directory / "keeper")
    node.start(f"kubepods/{ID}", "sh -c 'sleep 15; : >old; ./keeper 600 0.3'")
    node.start("plain", "sh -c 'sleep 15; ./spin 600 0.3'")
    script = "\n".join([*node.script, "until [ -e old ]; do sleep 0.5; done"])
    exclusions = ["service=shop/vault", "pod=vault-*", "container=vault"]
    lines = [
        shell(LSPROFD, "-d", 0.5, "-F", 499, "-o", f"{e[:3]}.pb.gz", f"--exclude-{e}")
        for e in exclusions
    ]
    done = harness.run(*OWN_NAMESPACE, "sh", "-ec", "\n".join([script, *lines]))
    assert done.returncode == 0, done.stderr
    for exclusion in exclusions:
        path = harness.directory / f"{exclusion[:3]}.pb.gz"
        profile = profiles.load(path)
        profile.path = path
        assert_only_weight_is_left(profile, "unseal", "keeper", ID)
        assert profile.through("c").label_values("service_name") == {"spin"}


def test_the_container_that_lsprofd_runs_in_needs_no_name(harness, node):  # noqa: F811
    node.start(f"docker/{ID}")
    node.script.append(f"echo $$ >{shell(node.top)}/docker/{ID}/cgroup.procs; sleep 15")
    assert node.snapshot("--exclude-service", "vault").label_values("service_name") == {"spin"}


RULES = """
    exclude-service = private
    [rule]
    match-exe = keeper
    match-cmdline = *keeper 0.3
    service = private
"""


def test_a_process_that_has_gone_before_its_command_line_is_read(harness, build):
    shutil.copy(build("spin", "-DLEAF=unseal"), harness.directory / "keeper")
    (harness.directory / "c").write_text(RULES)
    script = f"read go; ./keeper 0.3; {build('spin')} 0.3; echo; read go"
    parent = harness.start("sh", "-c", script)
    profile = snapshot_of_what_has_gone(harness, parent, "-c", "c")
    withheld = assert_only_weight_is_left(profile, "unseal", "keeper")
    # On a shared CPU, 60 samples are good to about 3 * sqrt(60). Both programs would give 0.6.
    assert withheld.seconds == pytest.approx(0.3, rel=0.4)
    # No rule could exclude the other program, so it keeps its stacks.
    profile.assert_chain("main", "a", "b", "c", at_least_samples=10)


def test_a_process_that_has_gone_before_its_executable_is_known(harness):
    shutil.copy("/bin/dash", harness.directory / "keeper")
    loop = "i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done"
    parent = harness.start("./keeper", "-c", f"read go; {loop}; exec sh -c 'echo; read go'")
    profile = snapshot_of_what_has_gone(harness, parent, "--exclude-exe", "keeper")
    assert_only_weight_is_left(profile, "keeper")


def snapshot_of_what_has_gone(harness, parent, *options):
    """lsprofd is stopped from the line that @parent reads to the one that it writes."""
    lsprofd = harness.start_snapshot("-p", parent.pid, "-F", 199, "-d", 60, *options)
    wait_for_sampling(lsprofd.pid)
    lsprofd.send_signal(signal.SIGSTOP)
    print(file=parent.stdin, flush=True)
    parent.stdout.readline()
    lsprofd.send_signal(signal.SIGINT)
    lsprofd.send_signal(signal.SIGCONT)
    return harness.finish_snapshot(lsprofd)
