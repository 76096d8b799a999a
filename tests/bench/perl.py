"""How many of SpamAssassin's stacks are whole, and what a sample of them costs."""

import shutil
import subprocess

from bench.meter import row
from support.builder import BUILD
from support.perl import LOOP, MACHINES_PERL, is_clean, perl_frames

ROOT = BUILD / "packages/spamassassin"
MESSAGES = 40


def spamassassin(harness):
    """Only its local tests run, so it asks no server."""
    examples = ROOT / "usr/share/doc/spamassassin/examples"
    mail = harness.directory / "mail"
    mail.mkdir(exist_ok=True)
    for n in range(MESSAGES):
        shutil.copy(
            examples / ("sample-spam.txt" if n % 2 else "sample-nonspam.txt"), mail / str(n)
        )
    folders = [ROOT / "usr/share/perl5", *ROOT.glob("usr/lib/*/perl5/*"), "/usr/share/perl5"]
    return [
        *(*MACHINES_PERL.command, "-T"),
        *(f"-I{folder}" for folder in folders),
        *(ROOT / "usr/bin/spamassassin", "--local", "--nocreate-prefs", "--cf=use_bayes 0"),
        f"--prefspath={harness.directory}/prefs",
        f"--configpath={ROOT}/usr/share/spamassassin",
        f"--siteconfigpath={ROOT}/etc/spamassassin",
        mail,
    ]


def perl(harness, _, __):
    """Debian builds the modules that SpamAssassin needs for the machine's Perl only."""
    subprocess.run(["make", "-s", "-C", BUILD.parent, ROOT.relative_to(BUILD.parent)], check=True)
    home = ["env", f"HOME={harness.directory}"]
    profile = harness.snapshot("-F", 997, "--", *spamassassin(harness), before=home)
    assert profile.stdout.count("X-Spam-Status:") == MESSAGES
    samples = profile.where(lambda sample: sample.user)
    whole = samples.where(lambda sample: sample.is_whole)
    clean = samples.where(lambda s: is_clean(s) and (perl_frames(s) or LOOP not in s.user))
    cost = profile.counters["kernel_nanoseconds"] / profile.counters["kernel_samples"] / 1000
    row("Perl", "samples", "whole %", "no gap %", "us a sample")
    shares = (f"{100 * part.total / samples.total:.2f}" for part in (whole, clean))
    row(f"SpamAssassin, {MACHINES_PERL.release}", samples.total, *shares, f"{cost:.1f}")
