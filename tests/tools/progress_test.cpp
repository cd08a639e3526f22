#include "core/progress.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "core/fail.h"
#include "ingot/progress.h"

namespace ingot {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;

/// Takes the place of standard error while it lives.
class ErrorStream {
 public:
  enum Kind : std::uint8_t { Terminal, Pipe };

  explicit ErrorStream(Kind kind) {
    ::setenv("TERM", "xterm", 1);
    if (kind == Pipe) {
      EXPECT_EQ(::pipe(ends_.data()), 0);
    } else {
      ends_[0] = ::posix_openpt(O_RDWR | O_NOCTTY);
      EXPECT_TRUE(::grantpt(ends_[0]) == 0 && ::unlockpt(ends_[0]) == 0);
      ends_[1] = ::open(::ptsname(ends_[0]), O_WRONLY | O_NOCTTY);
    }
    ::dup2(ends_[1], STDERR_FILENO);
  }
  ErrorStream(const ErrorStream&) = delete;
  ErrorStream& operator=(const ErrorStream&) = delete;
  ~ErrorStream() {
    show_progress(false);
    ::dup2(original_, STDERR_FILENO);
    for (const int descriptor : {original_, ends_[0], ends_[1]}) ::close(descriptor);
  }

  /// What arrives until it holds `wanted`, or until nothing has come for so long.
  std::string read_until(std::string_view wanted, int milliseconds = 20000) {
    std::string text;
    pollfd readable{ends_[0], POLLIN, 0};
    constexpr std::size_t kEnough = 10000;
    while (text.find(wanted) == std::string::npos && text.size() < kEnough &&
           ::poll(&readable, 1, milliseconds) == 1) {
      std::array<char, 256> piece{};
      text.append(piece.data(), std::max<ssize_t>(::read(ends_[0], piece.data(), piece.size()), 0));
    }
    return text;
  }

 private:
  int original_ = ::dup(STDERR_FILENO);
  std::array<int, 2> ends_{};
};

TEST(Progress, DrawsSlowWorkOnATerminalAndCleansUp) {
  ErrorStream terminal(ErrorStream::Terminal);
  show_progress();
  {
    const Progress outer("compiling");
    {
      Progress inner("reading", 4'000'000, Progress::Unit::Bytes);
      inner.advance(1'000'000);
      const std::string line = "ingot: reading [#####...............] 1.0 MB of 4.0 MB";
      EXPECT_THAT(terminal.read_until(line), HasSubstr(line));
    }
    EXPECT_THAT(terminal.read_until("compiling, "), HasSubstr("compiling, "));
  }
  notice("done");
  EXPECT_THAT(terminal.read_until("done\r\n"), EndsWith("\r\033[Kingot: done\r\n"));
}

TEST(Progress, IsSilentInAPipeOrUnlessAskedFor) {
  for (const ErrorStream::Kind kind : {ErrorStream::Pipe, ErrorStream::Terminal}) {
    ErrorStream stream(kind);
    if (kind == ErrorStream::Pipe) show_progress();
    const Progress progress("tuning", 10);
    EXPECT_EQ(stream.read_until("ingot", 600), "");
  }
}

}  // namespace
}  // namespace ingot
