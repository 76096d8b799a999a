-- Burns CPU under many kinds of calls, and prints the backtrace that debug.getinfo() gives for each.
-- Usage: frames.lua SECONDS_BEFORE SECONDS_EACH SCENARIO...
local ffi = require("ffi")
ffi.cdef([[
int prctl(int, const char *, long, long, long);
void qsort(void *, size_t, size_t, int (*)(const void *, const void *));
void *memchr(const void *, int, size_t);
]])
local PR_SET_NAME = 15
local seconds = tonumber(arg[1])
local resumers = {}

-- From the root, as name|file|line. A frame without a name has its first line in angle brackets.
local function places(list, thread, level)
  local found = {}
  while true do
    local info = thread and debug.getinfo(thread, level, "Snl") or debug.getinfo(level, "Snl")
    if not info then break end
    local file = info.what == "C" and "" or info.source:sub(2)
    local name = info.name or info.what == "C" and "[C]" or info.what == "main" and "main chunk"
      or ("<%s:%d>"):format(file:match("[^/]*$"), info.linedefined)
    table.insert(found, 1, ("%s|%s|%d"):format(name, file, math.max(info.currentline, 0)))
    level = level + 1
  end
  list[#list + 1] = table.concat(found, "\t")
end

local function report()
  local list = {}
  for _, thread in ipairs(resumers) do
    list[#list + 1] = thread
  end
  places(list, nil, 3)
  io.write(table.concat(list, "\t"), "\n")
end

-- Each burner is one line, so that its report has the line of all its samples.
local clock, bytes = os.clock, ffi.new("char[65536]")
local function burn() report() local stop, x = clock() + seconds, 0 repeat for i = 1, 1e5 do x = x % 7 + i end until clock() > stop end
local function burn_heap() report() local stop, t = clock() + seconds, {} repeat for i = 1, 1e4 do t[i % 64 + 1] = { i .. "x", #t, math.sin(i) } end until clock() > stop end
local function burn_ffi() report() local stop = clock() + seconds repeat for i = 1, 500 do bytes[0] = ffi.C.memchr(bytes, 7, 65536) == nil and 0 or 1 end until clock() > stop end

-- The main thread has no handle, so its frames are noted before it resumes another.
local function resume(name, resumer, ...)
  local list = {}
  places(list, nil, 2) resumers[#resumers + 1] = list[1] .. "\t" .. name .. "||0" resumer(...)
  resumers[#resumers] = nil
end

local Shop = {}
Shop.__index = Shop
function Shop:price() burn() end
function Shop.total(...) setmetatable({}, Shop):price() return select("#", ...) end
function checkout() Shop.total(1, 2, 3) end

local function recurse(depth)
  if depth > 0 then
    recurse(depth - 1)
  else
    burn()
  end
end

local function tail() return checkout() end

local scenarios = {}

function scenarios.calls()
  checkout()
  local anonymous = { function() burn() end }
  anonymous[1]()
  tail()
  recurse(200)
end

function scenarios.metamethods()
  local object = setmetatable({}, {
    __index = function() burn() end,
    __add = function() burn() end,
    __concat = function() burn() end,
    __call = function() burn() end,
  })
  local _ = object.missing
  _ = object + 1
  _ = object .. "x"
  object()
  for _ in function() burn() end do end
end

function scenarios.errors()
  pcall(function() burn() error("thrown") end)
  xpcall(function() error("thrown") end, function() burn() end)
end

function scenarios.callbacks()
  table.sort({ 1, 2 }, function() string.gsub("a", "a", function() burn() end) end)
  local compare = ffi.cast("int (*)(const void *, const void *)", function() burn() return 0 end)
  ffi.C.qsort(bytes, 2, 1, compare)
  compare:free()
end

function scenarios.coroutines()
  local inner = coroutine.wrap(function() burn() coroutine.yield() burn_heap() end)
  local outer = coroutine.create(function() resume("resumer", inner) end)
  resume("resumer", coroutine.resume, outer)
  resume("resumer", inner)
end

function scenarios.helpers()
  burn_heap()
  burn_ffi()
end

function scenarios.chunks()
  for i = 1, 3 do
    local source = ("local burn = ... local function part%d() burn() end part%d()"):format(i, i)
    assert(loadstring(source, "=chunk" .. i))(burn)
    collectgarbage()
  end
end

local stop = clock() + seconds
repeat until clock() > stop
seconds = tonumber(arg[2])
ffi.C.prctl(PR_SET_NAME, "judged", 0, 0, 0)
for i = 3, #arg do
  scenarios[arg[i]]()
end
ffi.C.prctl(PR_SET_NAME, "done", 0, 0, 0)
