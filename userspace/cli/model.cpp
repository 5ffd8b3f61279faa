#include <charconv>
#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/history.h"
#include "model/evaluation.h"
#include "support/log.h"

namespace sea::cli {
namespace {

constexpr model::ForEachNeed<const char*> kNeedTitles{"Memory", "Footprint", "Time", "GPU memory"};

model::Tasks tasks_named(const Words& operands) {
  if (operands.size() > 1) throw Refusal{"name one TASKS.jsonl, or none for your history"};
  if (operands.empty()) {
    const history::Store store = users_history();
    const history::Store::Contents contents = store.read();
    for (const std::string& warning : contents.warnings) log::warn(warning);
    return history::tasks_with_scripts(store, contents.records);
  }
  model::Tasks tasks;
  history::read_task_log(operands[0], [&](history::LoggedTask task) { tasks.push_back(std::move(task)); });
  return tasks;
}

size_t number_option(const char* option, const std::string& text, size_t by_default, size_t least, size_t most) {
  if (text.empty()) return by_default;
  size_t number = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, number).ptr != end || number < least || number > most) {
    throw Refusal{option + (" " + shell_word(text)) + " is out of range; write a whole number from " +
                  std::to_string(least) + " to " + std::to_string(most)};
  }
  return number;
}

std::string where_model_is_used(const model::Evaluation& evaluation) {
  std::string text;
  for (const bool has_run : {false, true}) {
    std::string needs;
    for (size_t need = 0; need < kNeedTitles.size(); ++need) {
      if (evaluation.uses_model(need, has_run)) needs.append(needs.empty() ? "" : ", ").append(kNeedTitles[need]);
    }
    if (needs.empty()) continue;
    text.append("`sea predict` uses the model for ").append(has_run ? "known" : "new").append(" scripts: ");
    text.append(needs).append(".\n");
  }
  return text.empty() ? "The model won nowhere, so `sea predict` does not use it.\n" : text;
}

void print_evaluation(const model::Evaluation& evaluation) {
  constexpr std::array kGroupTitles{"all", "known scripts", "new scripts", "new programs"};
  std::printf("Mean of |log2(predicted / real)|, on tasks that the model has not seen:\n\n");
  for (size_t need = 0; need < kNeedTitles.size(); ++need) {
    if (evaluation.scores[need][model::kAll].tasks == 0) continue;
    std::printf("%-15s  Tasks  History   Sketch     Both   Frozen  Adapted   Fusion\n", kNeedTitles[need]);
    for (size_t group = 0; group < kGroupTitles.size(); ++group) {
      const model::Score& score = evaluation.scores[need][group];
      if (score.tasks == 0) continue;
      std::printf("  %-13s %6zu", kGroupTitles[group], score.tasks);
      for (const double error : score.errors) std::printf(" %8.3f", error);
      std::printf("%s\n", score.won ? "  won" : "");
    }
  }
  std::printf(
      "\nBoth is the history with the sketch, as Sea predicts without the model. Fusion adds the adapted model.\n"
      "Memory exceeded its bound in %.1f%% of the tasks without the model, and in %.1f%% with it.\n%s",
      100 * evaluation.exceeded[0], 100 * evaluation.exceeded[1], where_model_is_used(evaluation).c_str());
}

int show_model(bool json) {
  using Json = nlohmann::json;
  const auto directory = model::Directory::of_user();
  const bool can_run = model::is_present(model::inference_program());
  const std::optional<std::string> name = model::fetched_name(directory);
  const auto trained =
      model::is_present(directory.trained()) ? std::optional{model::Trained::read(directory.trained())} : std::nullopt;
  const auto evaluation = model::Evaluation::read(directory);
  if (json) {
    const Json status{
        {"version", 1},
        {"directory", printable(directory.path().native())},
        {"can_run", can_run},
        {"name", name ? Json(*name) : Json{}},
        {"trained",
         trained ? Json{{"tasks", trained->tasks}, {"split", trained->split}, {"tokens", trained->tokens}} : Json{}},
        {"evaluation", evaluation ? evaluation->json() : Json{}}};
    std::cout << status.dump(2) << '\n';
    return 0;
  }
  std::cout << "Directory  " << printable(directory.path().native()) << "\nllama.cpp  "
            << (can_run ? "yes" : "no: this Sea was built without it, and docs/model.md says how to add it")
            << "\nModel      " << name.value_or("none: run `sea model fetch`") << '\n';
  if (trained) {
    std::cout << "Trained    on " << counted(trained->tasks, "task") << ", split by " << trained->split << ", reading "
              << counted(trained->tokens, "token") << " of each\n";
  }
  if (name && !trained) std::cout << "Trained    no: run `sea model train`\n";
  if (trained && !evaluation) std::cout << "Evaluated  no, so it is not used: run `sea model evaluate`\n";
  if (evaluation) {
    std::cout << '\n';
    print_evaluation(*evaluation);
  }
  return 0;
}

void add_model_status(Command& command) {
  const bool& json = command.flag("--json", "As JSON");
  command.does([&] { return show_model(json); });
}

void add_model_fetch(Command& command) {
  const Words& names = command.operands("[NAME | FOLDER]");
  command.footer(std::string{"The default is "} + model::kDefaultModel + ".");
  command.does([&] {
    if (names.size() > 1) throw Refusal{"name one model; write: sea model fetch [NAME | FOLDER]"};
    const std::string name = names.empty() ? model::kDefaultModel : names[0];
    model::fetch(model::Directory::of_user(), name);
    std::cout << "Fetched " << printable(name) << ". Next, run `sea model train`.\n";
    return 0;
  });
}

void add_model_train(Command& command) {
  const Words& logs = command.operands("[TASKS.jsonl]");
  const std::string& split = command.value("--split", "time|workflow", "How tasks are kept back (default: time)");
  const std::string& epochs = command.value("--epochs", "N", "Passes over the tasks (default: 4)");
  const std::string& tokens = command.value("--tokens", "N", "How much of a script the model reads (default: 128)");
  const std::string& device = command.value("--device", "auto|cpu|cuda", "Where to train (default: a GPU if any)");
  command.reads_settings();
  command.does([&] {
    model::TrainingOptions options;
    if (!split.empty()) options.split = split;
    if (!device.empty()) options.device = device;
    if (options.split != "time" && split != "workflow")
      throw Refusal{"--split " + shell_word(split) + " is not a way to split tasks; write time or workflow"};
    if (options.device != "auto" && device != "cpu" && device != "cuda")
      throw Refusal{"--device " + shell_word(device) + " is not a device; write auto, cpu or cuda"};
    options.epochs = number_option("--epochs", epochs, options.epochs, 1, 1000);
    options.tokens = number_option("--tokens", tokens, options.tokens, 8, 2048);
    const model::Trained trained = model::train(model::Directory::of_user(), tasks_named(logs), options);
    std::cout << "Trained on " << counted(trained.tasks, "task")
              << ", and kept the rest back. Next, run `sea model evaluate"
              << (logs.empty() ? "" : " " + shell_word(logs[0])) << "`.\n";
    return 0;
  });
}

void add_model_evaluate(Command& command) {
  const Words& logs = command.operands("[TASKS.jsonl]");
  const bool& json = command.flag("--json", "As JSON");
  command.reads_settings();
  command.does([&] {
    const model::Evaluation evaluation = model::evaluate(model::Directory::of_user(), tasks_named(logs));
    if (json) std::cout << evaluation.json().dump(2) << '\n';
    if (!json) print_evaluation(evaluation);
    return 0;
  });
}

}  // namespace

void add_model(Command& sea) {
  Command& command = sea.subcommand("model", "Fetch, train or evaluate a code model for `sea predict`");
  add_model_status(command);
  add_model_status(command.subcommand("status", "Show the model and where it is used, which is the default"));
  add_model_fetch(command.subcommand("fetch", "Take a pretrained model from Hugging Face, or from a folder"));
  add_model_train(command.subcommand("train", "Adapt it to a log of tasks, or to your history's kept scripts"));
  add_model_evaluate(command.subcommand("evaluate", "Replay the tasks that it has not seen, and use it where it wins"));
}

}  // namespace sea::cli
