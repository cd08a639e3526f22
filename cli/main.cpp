// The only file that sees CLI11, which is slow to compile.
#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "commands.h"
#include "ingot/cache.h"
#include "ingot_internal/process.h"

namespace ingot::cli {
namespace {

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "ingot " INGOT_VERSION);
    app_.require_subcommand(0, 1);
    app_.footer("Exit status: 0 done, 1 outputs differ, 2 bad usage or bad input, 3 device failure.");
    add_run();
    add_generate_and_chat();
    add_verify();
    add_timing("bench", "Time a method, with its inputs and outputs on the device", bench);
    add_timing("profile", "Time each kernel of a method", profile)
        ->add_option("--trace", timing_.trace, "Also write a trace that Perfetto opens")
        ->type_name("FILE");
    add_compare();
    add_program(add_command("prepare",
                            "Compile and tune every method, for all its shapes, into the cache folder",
                            [this] { return prepare(model_); }));
    add_inspect();
    app_.add_subcommand(
        "export", "Turn a language model or a .pt2 file into a program; this needs Ingot's Python package");
    add_convert();
    add_migrate();
    add_devices();
  }

  int run(const std::vector<std::string>& words) {
    if (words.size() > 1 && words[1] == "export") return export_with_python(words);
    try {
      app_.parse(std::vector(words.rbegin(), words.rend() - 1));
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? kDone : kBadInput;
    }
    if (chosen_) return chosen_();
    std::cerr << app_.help();
    return kBadInput;
  }

 private:
  CLI::App* add_command(const char* name, const char* description, const std::function<int()>& command) {
    return app_.add_subcommand(name, description)->callback([this, command] { chosen_ = command; });
  }

  static void add_repeatable(CLI::App* command, const char* name, std::vector<std::string>& values,
                             const char* description) {
    command->add_option(name, values, description)->allow_extra_args(false)->type_name("FILE");
  }

  void add_device_and_data(CLI::App* command) {
    command->add_option("--device", model_.device, "auto, cpu, cuda[:N], metal or vulkan[:N]");
    add_repeatable(command, "--data", model_.data_files, "A .ptd file with external weights; repeatable");
  }

  void add_devices() {
    CLI::App* command = add_command("devices", "List the devices, and why any is not available", [this] {
      if (!checks_devices_) return list_devices();
      fmt::print("Ingot {}\n", INGOT_VERSION);
      return check_devices(checked_device_);
    });
    CLI::Option* check = command->add_flag("--check", checks_devices_,
                                           "Compare each with the interpreter, and print a report");
    command->add_option("--device", checked_device_, "Check only this one")->needs(check);
  }

  void add_program(CLI::App* command) {
    command->add_option("MODEL", model_.path, "A .pte file or a bundled program")->required();
    add_device_and_data(command);
    command->add_option("--precision", model_.precision,
                        "Of products: default, fp32, tf32, fp16, bf16 or int8");
    command->add_option("--weights", model_.weights, "A checkpoint that gives the weights by name");
    command
        ->add_option_function<std::string>("--cache-dir", set_cache_dir,
                                           "Where compiled kernels are kept; it may be read-only")
        ->type_name("DIR");
  }

  void add_model(CLI::App* command) {
    add_program(command);
    command->add_option("--method", model_.method, "The method's name");
    command->add_option("--max-trips", model_.max_trips, "How often the loops of one call may run in all")
        ->check(CLI::NonNegativeNumber);
    command->add_option("--seed", model_.seed, "Chooses the sequence of the model's random numbers")
        ->check(CLI::NonNegativeNumber);
  }

  void add_inputs(CLI::App* command) {
    add_repeatable(command, "--input", model_.inputs,
                   "A .npy or .npz file, or NAME=FILE; repeat it to give all inputs, in order or by name");
  }

  void add_tolerance(CLI::App* command) {
    command
        ->add_option("--rtol", tolerance_.relative, "Relative tolerance; by default it follows the precision")
        ->check(CLI::NonNegativeNumber);
    command->add_option("--atol", tolerance_.absolute, "Absolute tolerance; likewise")
        ->check(CLI::NonNegativeNumber);
  }

  void add_run() {
    CLI::App* command =
        add_command("run", "Run a method once", [this] { return run_model(model_, output_); });
    add_model(command);
    add_inputs(command);
    command->add_option("--output-dir", output_, "Write output0.npy, output1.npy, ... there");
  }

  CLI::App* add_text_command(const char* name, const char* description,
                             int (*write)(const ModelOptions&, const TextOptions&)) {
    CLI::App* command = add_command(name, description, [this, write] { return write(model_, text_); });
    add_program(command);
    GenerateOptions& options = text_.generation;
    command->add_option("--max-tokens", options.max_tokens, "The most tokens to write");
    command->add_option("--temperature", options.temperature, "0 always takes the likeliest token");
    command->add_option("--top-k", options.top_k,
                        "Sample among this many of the likeliest tokens; 0 for all");
    command->add_option("--top-p", options.top_p,
                        "Sample among the fewest tokens that have this probability");
    command->add_option("--min-p", options.min_p,
                        "Sample among the tokens at least this likely beside the likeliest");
    command->add_option("--repetition-penalty", options.repetition_penalty,
                        "Above 1, makes repeats less likely");
    command->add_option("--seed", options.seed, "Makes the text repeatable")->check(CLI::NonNegativeNumber);
    // A vector would have "[a,b]" read as a list.
    command
        ->add_option_function<std::string>(
            "--stop", [&options](const std::string& stop) { options.stop.push_back(stop); },
            "End before this text; repeatable")
        ->trigger_on_parse();
    command->add_flag("--ignore-stop-tokens", options.ignore_stop_tokens, "Go on past the model's own end");
    command->add_option("--tokenizer", text_.tokenizer, "A tokenizer.json, for a file that has none")
        ->type_name("FILE");
    command->add_flag("--json", text_.json, "Print the text, the ids and the times as JSON");
    return command;
  }

  void add_generate_and_chat() {
    CLI::App* command = add_text_command("generate", "Have a language model answer a prompt", generate);
    command->add_option("--prompt", text_.prompt, "The text to answer or continue")->required();
    command->add_flag("--raw", text_.generation.raw, "Continue the prompt, with no chat format round it");
    add_text_command("chat", "Talk to a language model: a turn for each line of standard input", chat)
        ->add_option("--system", text_.system, "The system message");
  }

  void add_verify() {
    CLI::App* command = add_command("verify", "Check a bundled program against its stored outputs",
                                    [this] { return verify(model_, tolerance_); });
    add_model(command);
    add_tolerance(command);
  }

  void add_compare() {
    CLI::App* command =
        add_command("compare", "Name the first operator that departs from the interpreter, or makes a NaN",
                    [this] { return compare(model_, tolerance_); });
    add_model(command);
    add_inputs(command);
    add_tolerance(command);
  }

  CLI::App* add_timing(const char* name, const char* description,
                       int (*time)(const ModelOptions&, const TimingOptions&)) {
    CLI::App* command = add_command(name, description, [this, time] { return time(model_, timing_); });
    add_model(command);
    add_inputs(command);
    command->add_option("--runs", timing_.runs, "How many calls to time; by default, about a second of them")
        ->check(CLI::PositiveNumber);
    command->add_flag("--json", timing_.json, "Print JSON");
    return command;
  }

  void add_inspect() {
    CLI::App* command = add_command("inspect", "Describe a program or a checkpoint", [this] {
      return html_ ? inspect_as_page(model_) : inspect(model_.path, json_);
    });
    command->add_option("FILE", model_.path, "The file to describe")->required();
    CLI::Option* json = command->add_flag("--json", json_, "Print JSON");
    CLI::Option* html =
        command->add_flag("--html", html_, "Print a page with a program's graph, kernels and memory")
            ->excludes(json);
    command
        ->add_option("--device", model_.device,
                     "Whose plan the page shows: auto, cpu, cuda[:N], metal or vulkan[:N]")
        ->needs(html);
  }

  void add_convert() {
    CLI::App* command = add_command("convert", "Write a checkpoint in another format",
                                    [this] { return convert(model_.path, output_, locations_); });
    command->add_option("IN", model_.path, "A checkpoint, an index of shards or their folder")->required();
    command->add_option("OUT", output_, "Ends in .safetensors, or in .pt, .pth, .bin, .ckpt or .tar")
        ->required();
    command->add_option("--map-location", locations_, "Tag storages of FROM as TO instead of cpu; repeatable")
        ->allow_extra_args(false)
        ->type_name("FROM=TO");
  }

  void add_migrate() {
    CLI::App* command = add_command("migrate", "Turn a program's MPS delegates into Ingot delegates",
                                    [this] { return migrate(model_, output_, with_xnnpack_); });
    command->add_option("OLD", model_.path, "The program to read; it is never changed")->required();
    command->add_option("NEW", output_, "The program to write")->required();
    command->add_flag("--xnnpack", with_xnnpack_, "Turn its XNNPACK delegates into Ingot delegates too");
    add_device_and_data(command);
  }

  CLI::App app_{"Runs PyTorch models on any GPU from one file.", "ingot"};
  std::function<int()> chosen_;
  ModelOptions model_;
  bool checks_devices_ = false;
  std::string checked_device_;
  TextOptions text_;
  TimingOptions timing_;
  ToleranceOptions tolerance_;
  std::string output_;
  std::vector<std::string> locations_;
  bool json_ = false;
  bool html_ = false;
  bool with_xnnpack_ = false;
};

}  // namespace
}  // namespace ingot::cli

int main(int argc, char** argv) {
  return ingot::cli::guarded([&] { return ingot::cli::CommandLine().run(ingot::os::arguments(argc, argv)); });
}
