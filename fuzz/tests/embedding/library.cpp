#include <cstdio>
#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

int main() {
    std::map<std::string, std::unique_ptr<std::vector<int>>> table;
    table["one"] = std::make_unique<std::vector<int>>(3, 1);
    std::function<int()> tries[] = {
        [&] { return table.at("one")->at(2); },
        [&] { return table.at("one")->at(3); },
        [&] { return table.at("two")->at(0); },
        [] { return std::stoi("many"); },
        []() -> int { throw std::runtime_error(std::string(40, 'x')); },
    };
    for (auto &attempt : tries) {
        try {
            std::printf("%d ", attempt());
        } catch (const std::out_of_range &) {
            std::printf("range ");
        } catch (const std::logic_error &) {
            std::printf("logic ");
        } catch (const std::exception &error) {
            std::printf("%zu", std::string(error.what()).size());
        }
    }
}
