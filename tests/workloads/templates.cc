// templates SECONDS: main -> a method of a template -> a lambda -> an operator.
#include <map>
#include <string>

#include "burn.h"

namespace shop
{
namespace
{
struct Meter {
	FRAME bool operator<<(double seconds) const
	{
		burn(seconds);
		return true;
	}
};
} // namespace

template <class Key, class Value> struct Store {
	template <int Size> FRAME static void fill(double seconds, const Key &)
	{
		auto work = [](double time) __attribute__((noinline, used))
		{
			Meter() << time;
			KEEP_FRAME();
		};

		work(seconds);
		KEEP_FRAME();
	}
};
} // namespace shop

int main(int count, char **arguments)
{
	shop::Store<std::string, std::map<int, long>>::fill<3>(
		count > 1 ? strtod(arguments[1], nullptr) : 1, "key");
	return 0;
}
