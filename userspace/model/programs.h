// The two programs that do the model's work: sea-model, which runs it, and the Python tools, which fetch and train it.
// Scripts reach them in memory, and are written to no disk.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "model/directory.h"

namespace sea::model {

Path inference_program();
// Throws Refusal, with how to get it, if this Sea was built without llama.cpp.
void need_inference_program();

// What the model reads of a script: its start, without comment lines and extra spaces, as valid UTF-8.
std::string text_for_model(std::string_view script);

using Vector = std::vector<float>;
// One for each text, from its first `tokens` tokens. Throws Refusal.
std::vector<Vector> vectors_of(const Path& weights, size_t tokens, std::span<const std::string> texts);

// Runs tools/model/main.py. Throws Refusal.
void run_tool(const std::string& action, const std::string& source, const Path& target, std::string_view input = {});

}  // namespace sea::model
