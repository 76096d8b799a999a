# A Rack application whose time is shared unequally among three methods.
require "json"

class Shop
  def checksum(text)
    total = i = 0
    total = (total * 31 + i) % 65521 while (i += 1) < text.size * 50
    total
  end

  def prices(count)
    found, i = [], 0
    found << i * i % 97 while (i += 1) < count * 80
    found.first(count)
  end

  def render(items)
    rows, i = [], 0
    rows << items[i % items.size] + 1 while (i += 1) < items.size * 25
    rows.first(300).map { |item| "<li>#{item}</li>" }.join
  end

  def call(_environment)
    items = prices(300)
    [200, {}, [JSON.generate(page: render(items), sum: checksum(JSON.generate(items)))]]
  end
end

run Shop.new
