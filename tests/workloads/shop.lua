-- A service for nginx: it matches, hashes, caches, renders, and waits in between.
local cache = require("resty.lrucache").new(200)
local shop = {}

local function price(item)
  local sum = 0
  for i = 1, 300 do
    sum = sum + (item * i) % 13
  end
  return sum
end

local function row(item)
  local text = ("item-%d costs %d"):format(item, price(item))
  local match = ngx.re.match(text:rep(8), [[(\w+)-(\d+) costs (\d+)$]], "jo")
  ngx.shared.counts:incr(match[2], 1, 0)
  return text:gsub("%d+", function(digits) return "<b>" .. digits .. "</b>" end) .. ngx.md5(text)
end

local function rows(first)
  return coroutine.wrap(function()
    for item = first, first + 40 do
      local text = cache:get(item) or row(item)
      cache:set(item, text)
      coroutine.yield(text)
    end
  end)
end

function shop.serve()
  local page = {}
  for text in rows(tonumber(ngx.req.get_uri_args().first)) do
    page[#page + 1] = text
  end
  ngx.sleep(0)
  table.sort(page, function(a, b) return a > b end)
  ngx.say(table.concat(page, "\n"))
end

return shop
