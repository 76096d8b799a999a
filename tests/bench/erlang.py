"""How many of RabbitMQ's stacks are whole, while a client publishes and consumes."""

import socket

from support.builder import BUILD
from support.erlang import Erlang, erlang_frames, is_clean
from support.harness import wait_until

ROOT = BUILD / "packages/rabbitmq"
PORT = 5672
CONFIGURATION = f"""
listeners.tcp.default = 127.0.0.1:{PORT}
log.console = false
"""
CLIENT = """
    {ok, _} = application:ensure_all_started(amqp_client),
    {ok, Address} = amqp_uri:parse("amqp://127.0.0.1"),
    {ok, Connection} = amqp_connection:start(Address),
    {ok, Channel} = amqp_connection:open_channel(Connection),
    Name = <<"orders">>,
    amqp_channel:call(Channel, {'queue.declare', 0, Name, false, true, false, false, false, []}),
    amqp_channel:subscribe(Channel, {'basic.consume', 0, Name, <<>>, false, true, false, false, []},
        self()),
    Persistent = setelement(5, erlang:make_tuple(15, undefined, [{1, 'P_basic'}]), 2),
    Message = {amqp_msg, Persistent, binary:copy(<<"x">>, 1000)},
    Publish = {'basic.publish', 0, <<>>, Name, false, false},
    Round = fun() ->
        [amqp_channel:cast(Channel, Publish, Message) || _ <- lists:seq(1, 200)],
        [receive {_, {amqp_msg, _, _}} -> ok end || _ <- lists:seq(1, 200)] end,
    Round(),
    io:put_chars("ready\\n"),
    (fun Loop() -> Round(), Loop() end)().
"""


def is_listening():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", PORT)) == 0


def start_server(harness, erlang, plugins):
    """It has the BEAM's usual schedulers. Its script is left out, which assumes an installation."""
    home = harness.directory
    (home / "rabbitmq.conf").write_text(CONFIGURATION)
    settings = {
        "HOME": home,
        "ERL_LIBS": plugins,
        "RABBITMQ_HOME": plugins.parent,
        "RABBITMQ_NODENAME": "rabbit@localhost",
        "RABBITMQ_CONFIG_FILE": home / "rabbitmq.conf",
        "RABBITMQ_CONF_ENV_FILE": home / "none.conf",
        "RABBITMQ_ENABLED_PLUGINS_FILE": home / "plugins",
        "RABBITMQ_PLUGINS_DIR": plugins,
        "RABBITMQ_MNESIA_BASE": home / "data",
        "RABBITMQ_LOG_BASE": home / "log",
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "PATH": f"{erlang.programs}:/usr/bin:/bin",
    }
    environment = [*erlang.environment(), *(f"{name}={value}" for name, value in settings.items())]
    harness.start(*environment, erlang.programs / "epmd")
    options = ["-noinput", "-boot", "start_sasl", "-s", "rabbit", "boot"]
    options += ["-kernel", "inet_dist_use_interface", "{127,0,0,1}"]
    server = harness.start(*environment, erlang.programs / "erlexec", *options)
    wait_until(lambda: is_listening() or server.poll() is not None, 180)
    assert server.poll() is None, server.communicate()
    return server


def rabbitmq(harness, _, seconds):
    erlang = Erlang("erlang", ROOT / "usr/lib/erlang")
    plugins = next(ROOT.glob("usr/lib/rabbitmq/lib/*/plugins"))
    server = start_server(harness, erlang, plugins)
    client = harness.start("env", f"ERL_LIBS={plugins}", *erlang.command("-eval", CLIENT))
    assert (line := client.stdout.readline()) == "ready\n", line + client.stdout.read()
    for kind in ("cpu", "wall"):
        profile = harness.snapshot("--profile", kind, "-F", 997, "-p", server.pid, "-d", seconds)
        user = profile.where(lambda sample: sample.user)
        others = user.where(lambda sample: not is_clean(sample))
        print(
            f"{plugins.parent.name}, {kind}: {100 - 100 * others.total / user.total:.2f}% of "
            f"{user.total} samples are whole; {user.where(erlang_frames).total} have Erlang frames"
        )
        print(others.commonest())
