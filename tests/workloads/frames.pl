# Burns CPU time in known places, and prints what caller() says of each of those stacks.
# Usage: frames.pl WARM_UP SECONDS SCENARIO...   Its name is "judged" while the scenarios run.
use strict;
use warnings;
use utf8;

# times() counts in ticks of 10 ms, so each place gets at least that.
sub used { my ($user, $system) = times; $user + $system }

sub report {
    my ($seconds) = @_;
    my @places;
    for (my $i = 0; my (undef, $file, $line) = caller $i; $i++) {
        # caller() has no name for a format.
        my $name = defined scalar caller($i + 1) ? (caller $i + 1)[3] // 'main::BURNING' : '(main)';
        unshift @places, "$name|$file|$line";
    }
    my $text = join("\t", @places) . "\n";
    utf8::encode($text);
    syswrite STDOUT, $text;
    return used() + $seconds;
}

# Each loop is on one line, so that all the time is spent where the report was made.
sub burn {
    my $last = report(@_); for (my $i = 1; $i & 0xfff or used() < $last; $i++) { }
}

# Perl does not run the statements that are alone in these branches, but knows their lines.
sub burn_lines {
    my ($seconds, $text) = (shift, 'ab' x 20000);
    for my $branch (0, 1) {
        my $last;
        if ($branch) {
            ($text =~ tr/a//) until used() > ($last //= report($seconds / 2));
        } else {
            $last = report($seconds / 2); ($text =~ tr/b//) until used() > $last;
        }
    }
}

sub twice { return $_[0] % 3 ? 2 * $_[0] : "$_[0]" }

# Most samples find a call that is beginning or ending.
sub burn_calls {
    my $last = report(@_); for (my $i = 1; $i & 0xfff or used() < $last; $i++) { twice($i) }
}

package Shop::Base {
    sub new { bless { seconds => $_[1] }, $_[0] }
    sub price { main::burn($_[0]{seconds}) }
    sub AUTOLOAD { main::burn($_[0]{seconds}) }
    sub DESTROY { }
}

package Shop::Café {
    our @ISA = 'Shop::Base';
    sub 計算 { $_[0]->price }
}

package Hooks {
    use overload '+' => sub { main::burn($_[1]) }, fallback => 1;
    sub TIESCALAR { bless [ $_[1] ] }
    sub FETCH { main::burn($_[0][0]) }
    sub DESTROY { main::burn($_[0][0]) if @{ $_[0] } }
}

sub methods {
    my ($seconds) = @_;
    my $shop = Shop::Café->new($seconds);
    my sub lexical { burn(@_) }
    $shop->計算;
    $shop->missing;
    sub { burn($seconds) }->();
    lexical($seconds);
    sub { local *__ANON__ = 'renamed'; burn($seconds) }->();
    sub { goto &burn }->($seconds);
}

sub lines {
    my ($seconds) = @_;
    burn_lines($seconds);
    for my $branch (0 .. 2) {
        if ($branch == 0) {
            burn($seconds);
        } elsif ($branch == 1) {
            burn($seconds);
        } else {
            burn($seconds);
        }
    }
}

our $seconds_now;

sub by_burning { burn($seconds_now); 0 }

format BURNING =
@<
burn($seconds_now)
.

sub callbacks {
    local ($seconds_now) = @_;
    my @sorted = sort by_burning 1, 2;
    @sorted = sort { by_burning() } 1, 2;
    {
        tie my $tied, 'Hooks', $seconds_now;
        my $copy = $tied;
    }
    my $sum = bless([], 'Hooks') + $seconds_now;
    local $SIG{USR1} = sub { burn($seconds_now) };
    kill USR1 => $$;
    local $SIG{__WARN__} = sub { burn($seconds_now) };
    warn 'caught';
    'a' =~ /a(?{ burn($seconds_now) })/;
    open BURNING, '>', '/dev/null' or die $!;
    write BURNING;
}

# An eval in a callback makes Perl call its loop again, which then runs the rest of the callback.
sub guarded {
    eval { burn($seconds_now); die "caught\n" };
    burn($seconds_now);
    eval 'burn($seconds_now); 1' or die $@;
    0;
}

sub evals {
    local ($seconds_now) = @_;
    guarded();
    my @sorted = sort guarded 1, 2;
    local @INC = (sub { \"main::burn(\$main::seconds_now);\nBEGIN { main::burn(\$main::seconds_now) } 1" });
    require Made;
    delete $INC{'Made.pm'};

    # C code compiles the block of this pattern by an eval of its own.
    use re 'eval';
    my $block = '(?{ BEGIN { main::burn($main::seconds_now) } })';
    'a' =~ /a$block/;
}

sub descend {
    no warnings 'recursion';
    my ($depth, $seconds) = @_;
    $depth ? descend($depth - 1, $seconds) : burn($seconds);
}

sub recursion { descend(300, @_) }

# Each sub gets the memory of the last.
sub reuse {
    my ($seconds) = @_;
    for my $n (10 .. 15) {
        eval "sub made$n { burn(\$_[0]) } made$n(\$seconds / 3); 1" or die $@;
        delete $::{"made$n"};
    }
}

sub calls { burn_calls(3 * $_[0]) }

sub bounce {
    my ($depth, $seconds) = @_;
    $depth ? List::Util::first(sub { bounce($depth - 1, $seconds) }, 1) : burn($seconds);
}

sub xs { bounce(10, 2 * $_[0]) }

sub threads {
    my ($seconds) = @_;
    $_->join for map { threads->create(sub { named('judged'); descend($_[0], 2 * $seconds) }, $_) } 1, 2;
}

sub named {
    open my $name, '>', '/proc/thread-self/comm' or die $!;
    print $name @_;
}

my ($warm_up, $seconds, @scenarios) = @ARGV;
require List::Util if grep { $_ eq 'xs' } @scenarios;
require threads if grep { $_ eq 'threads' } @scenarios;
1 while used() < $warm_up;
for my $scenario (@scenarios) {
    # The thread that makes others only copies its interpreter.
    named($scenario eq 'threads' ? 'cloning' : 'judged');
    main->can($scenario)->($seconds);
}
named('done');
