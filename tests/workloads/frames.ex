# The Elixir scenario of frames.erl.
defmodule Frames.Shop do
  def total(items) do
    prices = Enum.map(items, fn item -> price(item) + 1 end)
    Enum.reduce(prices, 0, &(price(&1) + &2)) + 1
  end

  defp price(item), do: rem(item * 31 + 7, 1009)
end
