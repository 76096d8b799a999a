"""PHP's frames, judged by its own backtraces. Run with -s for figures."""

import pytest

from support.php import COMPILING, PHPS, Backtraces

CASES = [pytest.param(php, mode, id=f"{php.name}-{mode}") for php in PHPS for mode in php.modes]


@pytest.mark.parametrize(("php", "mode"), CASES)
def test_frames_and_lines_are_those_of_its_backtraces(harness, php, mode):
    command = php.frames_command(mode, 0.4, 0.2, *php.scenarios, "calls")
    profile = harness.snapshot("--", *command)
    share, total = Backtraces(profile.stdout, mode in COMPILING).judge(profile)
    print(f"\n{php.release} {mode}: {100 * share:.2f}% of {total} match")
