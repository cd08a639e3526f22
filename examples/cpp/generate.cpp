// Answers a prompt with a file that `ingot export` wrote.
#include <ingot/ingot.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: generate MODEL.pte PROMPT\n";
    return 2;
  }
  try {
    ingot::Generation answer = ingot::LanguageModel::load(argv[1]).generate(argv[2], {.max_tokens = 100});
    while (const auto piece = answer.next()) std::cout << *piece << std::flush;
    std::cout << '\n';
  } catch (const ingot::Error& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
