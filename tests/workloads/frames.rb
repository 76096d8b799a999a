# Burns CPU time in known places, and prints what Ruby itself says of each of those stacks.
# Usage: frames.rb WARM_UP SECONDS SCENARIO...   Its name is "judged" while the scenarios run.

CLOCK = Process::CLOCK_THREAD_CPUTIME_ID

def report(seconds)
  places = caller_locations(1).reverse.map { |at| "#{at.label}|#{at.path}|#{at.lineno}" }
  $stdout.syswrite("#{File.basename(File.readlink("/proc/thread-self"))}\t#{places.join("\t")}\n")
  Process.clock_gettime(CLOCK) + seconds
end

# Each is on one line, so that all the time is spent where the report was made.
def burn(seconds)
  last = report(seconds); i = 0; i += 1 while i & 0x3fff != 0 || Process.clock_gettime(CLOCK) < last
end

def burn_unlocked(seconds, file = File.open("/dev/urandom"), text = +"")
  last = report(seconds); file.sysread(1 << 17, text) while Process.clock_gettime(CLOCK) < last
end

module Priced
  def total(seconds) = Shop::Till.open(seconds)
end

class Shop
  include Priced

  class Till
    def self.open(seconds) = new(seconds)

    def initialize(seconds)
      [1].each do
        (1..1).map do
          計算(seconds)
        end
      end
    end

    def 計算(seconds) = burn(seconds)
  end
end

def methods_(seconds)
  Shop.new.total(seconds / 2)
  anonymous = Class.new do
    define_method(:defined) { burn(seconds / 4) }
    def plain(seconds) = burn(seconds)
  end
  anonymous.new.defined
  anonymous.new.plain(seconds / 4)
end

module Logged
  def save(seconds) = super
end

class Record
  prepend Logged

  def save(seconds)
    [1].each do
      raise KeyError
    rescue KeyError
      burn(seconds)
    end
    raise KeyError
  ensure
    burn(seconds)
  end
  alias store save

  def method_missing(_name, seconds) = eval("\nburn(seconds)", binding, "evaluated.rb")
end

def indirect(seconds)
  Record.new.absent(seconds / 4)
  Record.new.instance_eval { burn(seconds / 4) }
  Record.new.store(seconds / 4)
rescue KeyError
  burn(seconds / 4)
end

def fibers(seconds)
  Fiber.new { burn(seconds / 2) }.resume
  Enumerator.new { |out| out << burn(seconds / 2) }.next
end

# Every other call is from C.
def bounce(depth, seconds)
  depth.zero? ? burn(seconds) : catch(:never) { bounce(depth - 1, seconds) }
end

def callbacks(seconds) = bounce(40, seconds)

def descend(depth, seconds) = depth.zero? ? burn(seconds) : descend(depth - 1, seconds)

def recursion(seconds) = descend(600, seconds)

# The index of lines has a head and then blocks.
def lines(seconds)
  fillers = [0, 1, 2, 5, 30, 100, 130, 300]
  body = fillers.map { |count| "seconds += 0\n" * count + "burn(seconds)\n" }.join
  eval("def long(seconds)\n#{body}end", binding, "/nowhere/#{"long/" * 80}\u{1f48e}.rb")
  long(seconds / fillers.size)
end

# Each method and block is freed before the next is made, so their addresses repeat. One block is
# evaluated in this method, which lives on.
def reuse(seconds)
  20.times do |i|
    name = format("made_%02d", i)
    eval("def #{name}(seconds) = catch(:never) { burn(seconds) }", nil, "#{name}.rb")
    __send__(name, seconds / 40)
    eval("catch(:never) { burn(seconds / 40) }", binding, "block_of_#{name}.rb", i + 1)
    Object.remove_method(name)
    GC.start(full_mark: i == 10) if i % 2 == 0
    GC.compact if i == 15
  end
end

def threads(seconds)
  names = %i[burn burn_unlocked methods_ callbacks] * 2
  names.map { |name| Thread.new { __send__(name, seconds / 8) } }.each(&:join)
end

def forks(seconds)
  Process.wait(fork { methods_(seconds / 2); exit!(0) })
  Process.wait(fork { callbacks(seconds / 2); exit!(0) })
end

warm_up, seconds = ARGV.shift(2).map(&:to_f)
nil while Process.clock_gettime(CLOCK) < warm_up
File.write("/proc/self/comm", "judged")
ARGV.each { |name| __send__(name == "methods" ? :methods_ : name, seconds) }
File.write("/proc/self/comm", "done")
