#include <gtest/gtest.h>

#include <fstream>
#include <map>
#include <set>
#include <sstream>

#include "core/os.h"
#include "ops/lower.h"
#include "support/paths.h"

namespace ingot::ops {
namespace {

constexpr std::string_view kListMarker = "<!-- Generated from the operator table. -->\n";

std::string operator_list() {
  std::map<std::string, std::set<std::string>> families;
  for (const OperatorName& entry : operator_names()) {
    const std::size_t start = entry.name.starts_with("aten::") ? 6 : 0;
    families[entry.family].insert(entry.name.substr(start, entry.name.find('.') - start));
  }
  std::string text = "\n| family | operators |\n|---|---|\n";
  for (const auto& [family, names] : families) {
    text += "| " + family + " |";
    for (const std::string& name : names) text += " `" + name + "`";
    text += " |\n";
  }
  return text;
}

TEST(OperatorPage, ListsTheTable) {
  const std::string path = testing::test_data_dir() + "/../../docs/operators.md";
  std::ostringstream content;
  content << std::ifstream(path).rdbuf();
  const std::string page = content.str();
  const std::size_t marker = page.find(kListMarker);
  ASSERT_NE(marker, std::string::npos) << path;
  const std::string current = page.substr(0, marker + kListMarker.size()) + operator_list();
  if (!os::environment("INGOT_UPDATE_DOCS").empty()) {
    std::ofstream(path) << current;
    GTEST_SKIP() << "wrote " << path;
  }
  EXPECT_EQ(page, current) << "run this test with INGOT_UPDATE_DOCS=1";
}

}  // namespace
}  // namespace ingot::ops
