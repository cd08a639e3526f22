#include "gil.h"

#include <nanobind/stl/string.h>

#include <chrono>
#include <csignal>
#include <thread>

namespace ingot::python {
namespace {

namespace nb = nanobind;

/// Longer than tuning takes by default. A call may also wait for ever, as for a pipe.
constexpr std::chrono::seconds kExitPatience{15};

std::atomic<int>& threads_without_gil() {
  static auto* const count = new PerProcess<std::atomic<int>>;
  return count->get(0);
}

unsigned long main_thread = 0;

/// The state that this thread's innermost WithoutGil put aside.
thread_local PyThreadState* released_state = nullptr;

/// Runs a function of Python's C API. If Python ends the thread in it, the thread sleeps here instead until
/// the process is gone, as it does by itself from Python 3.14 on. Inlined, it could land in a noexcept frame.
template <class Call>
[[gnu::noinline]] void sleeping_if_ended(const Call& call) {
  struct Sleeper {
    bool was_ended = true;
    ~Sleeper() {
      while (was_ended) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } sleeper;
  call();
  sleeper.was_ended = false;
}

PyThreadState* release_gil() {
  ++threads_without_gil();
  return released_state = PyEval_SaveThread();
}

void take_gil(PyThreadState* state) {
  --threads_without_gil();
  sleeping_if_ended([state] { PyEval_RestoreThread(state); });
}

struct WithGil {
  WithGil() { take_gil(released_state); }
  ~WithGil() { release_gil(); }
};

}  // namespace

WithoutGil::WithoutGil() : state_(release_gil()) {}

WithoutGil::~WithoutGil() { take_gil(state_); }

std::string call_with_gil(nb::handle function, const std::string& argument) {
  const WithGil locked;
  const nb::object text = nb::cast(argument);
  PyObject* result = nullptr;
  sleeping_if_ended([&] { result = PyObject_CallOneArg(function.ptr(), text.ptr()); });
  if (result == nullptr) throw nb::python_error();
  return nb::cast<std::string>(nb::steal(result));
}

Interrupt take_interrupt() {
  if (PyThread_get_thread_ident() != main_thread) return Interrupt::NotOurs;
  const WithGil locked;
  const nb::module_ signal = nb::module_::import_("_signal");
  if (!signal.attr("getsignal")(SIGINT).is(signal.attr("default_int_handler"))) return Interrupt::NotOurs;
  return PyOS_InterruptOccurred() != 0 ? Interrupt::Pressed : Interrupt::None;
}

void note_main_thread() {
  main_thread =
      nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
}

void await_calls_at_exit() {
  Py_AtExit([] {
    const auto deadline = std::chrono::steady_clock::now() + kExitPatience;
    while (threads_without_gil() > 0 && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  });
}

}  // namespace ingot::python
