// Instantiates much of the standard library, for the sake of its debug information.
#include <algorithm>
#include <functional>
#include <iostream>
#include <map>
#include <regex>
#include <unordered_set>

int main(int count, char **arguments)
try {
	struct Longer {
		__attribute__((noinline)) bool operator()(const std::string &a,
							  const std::string &b) const
		{
			return a.size() > b.size();
		}
	};
	std::vector<std::string> words(arguments, arguments + count);
	std::map<std::string, std::unordered_set<size_t>> lengths;
	std::function<void(const std::string &)> note = [&](const std::string &word) {
		lengths[std::regex_replace(word, std::regex("[aeiou]+"), "_")].insert(word.size());
	};

	std::stable_sort(words.begin(), words.end(), Longer());
	std::for_each(words.begin(), words.end(), note);
	std::cout << lengths.size() << '\n';
	return 0;
} catch (...) {
	return 1;
}
