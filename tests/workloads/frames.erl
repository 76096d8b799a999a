%% Runs scenarios while a watcher notes their stacks by process_info(Pid, current_stacktrace), and
%% prints those. Then it runs the scenarios again, to be sampled.
%% Usage: erl -run frames main SECONDS SCENARIO...    (for each scenario)
-module(frames).
-export([main/1, sleep/0, judged/2, run/2]).
-export([calls/0, recursion/0, throws/0, builtins/0, collections/0, matches/0, nifs/0]).
-export([dirty_nifs/0, libraries/0, elixir/0]).
-export([spin/1, spin_dirty/1, wait_dirty/0]).

-define(OBSERVATIONS, 2000).

%% A built-in that does not yield is never seen by the watcher, so the process tells of the line.
-define(TOLD(Call),
    begin get(telling) andalso tell(process_info(self(), current_stacktrace)), Call end).

main([Seconds | Names]) ->
    erlang:system_flag(backtrace_depth, 64),
    load(),
    Scenarios = [list_to_atom(Name) || Name <- Names],
    ets:new(told, [named_table, public]),
    ets:new(rows, [named_table, public]),
    ets:insert(rows, [{N, N rem 7} || N <- lists:seq(1, 200)]),
    [watch(Scenario) || Scenario <- Scenarios],
    [io:put_chars([lists:join($\t, [place(Frame) || Frame <- Stack]), $\n])
     || {Stack} <- ets:tab2list(told)],
    warm_up(),
    [begin
         {_, Monitor} = spawn_monitor(?MODULE, judged, [Scenario, list_to_float(Seconds)]),
         receive {'DOWN', Monitor, _, _, Reason} -> normal = Reason end
     end
     || Scenario <- Scenarios],
    halt().

%% A profiler needs a moment for a runtime that it has not met.
warm_up() -> receive after 500 -> ok end.

sleep() ->
    load(),
    io:put_chars("ready\n"),
    {ok, waiter()}.

waiter() -> {ok, wait_dirty()}.

load() -> ok = erlang:load_nif(filename:join(filename:dirname(code:which(?MODULE)), "nif"), 0).

place({Module, Function, Arity, Location}) ->
    io_lib:format("~s|~s|~b|~s|~b", [Module, Function, Arity,
        proplists:get_value(file, Location, ""), proplists:get_value(line, Location, 0)]).

tell({current_stacktrace, Stack}) -> ets:insert(told, {Stack}).

watch(Scenario) ->
    %% This loads the modules that it needs.
    put(telling, false),
    put(bytes, binary:copy(<<"x">>, 500)),
    ?MODULE:Scenario(),
    Pid = spawn(?MODULE, run, [Scenario, watched]),
    observe(Pid, case Scenario of
        _ when Scenario == dirty_nifs; Scenario == nifs; Scenario == matches ->
            ?OBSERVATIONS div 10;
        _ -> ?OBSERVATIONS
    end),
    exit(Pid, kill).

observe(_, 0) -> ok;
observe(Pid, Left) ->
    erlang:yield(),
    tell(process_info(Pid, current_stacktrace)),
    observe(Pid, Left - 1).

%% The threads are named "judged" meanwhile, so samples without frames are judged too.
judged(Scenario, Seconds) ->
    {Start, _} = statistics(runtime),
    Pid = spawn_link(?MODULE, run, [Scenario, judged]),
    name_threads("judged"),
    await(Start + 1000 * Seconds),
    name_threads("idle"),
    unlink(Pid),
    exit(Pid, kill).

await(Until) ->
    receive after 20 -> ok end,
    element(1, statistics(runtime)) >= Until orelse await(Until).

name_threads(Name) ->
    [file:write_file(Path, Name) || Path <- filelib:wildcard("/proc/self/task/*/comm")].

run(Scenario, Mode) ->
    put(telling, Mode == watched),
    put(bytes, binary:copy(<<"x">>, 500)),
    repeat(Scenario, 1).

%% A watched process uses up its turn at another place each time.
repeat(Scenario, Round) ->
    get(telling) andalso erlang:bump_reductions(1 + erlang:phash2(Round, 97)),
    ?MODULE:Scenario(),
    repeat(Scenario, Round + 1).

%% Small frames, whose slots hold the return addresses of earlier calls until they are written.
calls() ->
    A = deep(3, 4),
    B = wide(A, 2, 3, 4),
    C = choose(B rem 2, A),
    A + B + C + choose(1 - B rem 2, C).

deep(A, B) -> deeper(A) + B.
deeper(A) -> deepest(A) + 1.
deepest(A) -> leaf(A) + 1.
leaf(A) -> (A * 31 + 7) rem 1009.

wide(A, B, C, D) ->
    E = leaf(A * B rem 13),
    F = leaf(E * C rem 17),
    leaf(F * D rem 19) + A + B + C + D + E + F.

choose(0, A) -> leaf(A div 3) + A;
choose(_, A) when A > 1 bsl 40 -> A;
choose(_, A) -> deeper(A rem 5) * A.

recursion() -> count(100) + ping(6).

count(0) -> 0;
count(N) -> count(N - 1) + 1.

ping(0) -> leaf(0);
ping(N) -> pong(N - 1) + 1.
pong(N) -> ping(N) + 2.

throws() ->
    try thrower(20) catch throw:Value -> leaf(Value) + 1 end.

thrower(0) -> throw(1);
thrower(N) -> leaf(N) + thrower(N - 1).

builtins() ->
    A = ?TOLD(erlang:crc32(get(bytes))),
    B = ?TOLD(binary_to_list(get(bytes), 1, 300)),
    leaf(A) + big(1 bsl 900 + A) + hd(B).

big(N) -> leaf(N * N rem 1000003) + 1.

collections() -> hd(build(3000, [])).

build(0, List) -> List;
build(N, List) -> build(N - 1, [{N, N} | List]).

matches() -> ?TOLD(ets:select_count(rows, [{{'_', '$1'}, [{'>', '$1', 3}], [true]}])) + 1.

nifs() -> ?MODULE:spin(300) + 1.
dirty_nifs() -> ?MODULE:spin_dirty(300000) + 1.

libraries() ->
    Doubled = lists:map(fun(N) -> leaf(N) * 2 end, [1, 2, 3, 4, 5, 6, 7, 8]),
    lists:foldl(fun(N, Sum) -> deeper(N) + Sum end, 0, Doubled) + 1.

elixir() -> 'Elixir.Frames.Shop':total([1, 2, 3, 4]) + 1.

spin(_) -> erlang:nif_error(not_loaded).
spin_dirty(_) -> erlang:nif_error(not_loaded).
wait_dirty() -> erlang:nif_error(not_loaded).
