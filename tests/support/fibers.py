"""Judges a profile of tests/workloads/fibers.c by the calls that its source makes."""

BY_HAND = ["zero", "poison", "padded", "unpadded", "label", "last call", "greenlet"]
FIBERS = ["context", "local context", *BY_HAND]
LOOKALIKES = ["bad data", "bad CFI", "bad zero", "bad function", "bad handler"]
CHAINS = {
    "last call": ["first", "ends_with_a_call", "leaf"],
    "greenlet": ["greenlet::UserGreenlet::inner_bootstrap", "leaf"],
}


def assert_fibers(profile, fibers=FIBERS, at_least_samples=10):
    """Each fiber has exactly its own frames, and no lookalike counts as whole."""
    in_leaf = profile.through("leaf")
    for name in fibers:
        chain = CHAINS.get(name, ["first", "leaf"])
        in_leaf.where(thread_name=name).assert_share(
            lambda sample, chain=chain: sample.user[: len(chain)] == chain, 0.99, at_least_samples
        )
    for name in LOOKALIKES:
        in_leaf.where(thread_name=name).assert_share(lambda s: not s.is_whole, 1, at_least_samples)
