// sea-model WEIGHTS.gguf TOKENS reads a JSON array of texts, and prints an array of their vectors.
// It is a program of its own, so that `sea` never loads llama.cpp and builds without it.
#include <llama-cpp.h>
#include <sched.h>

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

namespace {

// Enough for one short text, and few enough for a login node.
constexpr int kMostThreads = 4;

int thread_count() {
  if (const char* chosen = std::getenv("OMP_NUM_THREADS")) return std::max(1, std::stoi(chosen));
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? std::min(CPU_COUNT(&allowed), kMostThreads) : 1;
}

class Encoder {
 public:
  Encoder(const char* path, uint32_t most_tokens) : most_tokens_{most_tokens} {
    std::array<ggml_backend_dev_t, 1> no_gpus{};
    llama_model_params loading = llama_model_default_params();
    loading.devices = no_gpus.data();
    loading.use_extra_bufts = false;  // rearranging the weights takes longer than one text does
    model_.reset(llama_model_load_from_file(path, loading));
    if (!model_) throw std::runtime_error{"cannot load the weights"};
    llama_context_params running = llama_context_default_params();
    running.n_ctx = running.n_batch = running.n_ubatch = most_tokens;
    running.n_threads = running.n_threads_batch = thread_count();
    running.embeddings = true;
    running.pooling_type = LLAMA_POOLING_TYPE_MEAN;
    context_.reset(llama_init_from_model(model_.get(), running));
    if (!context_) throw std::runtime_error{"cannot start the model"};
  }

  std::vector<float> vector_of(const std::string& text) {
    std::vector<llama_token> tokens = tokens_of(text);
    llama_memory_clear(llama_get_memory(context_.get()), false);
    const llama_batch batch = llama_batch_get_one(tokens.data(), static_cast<int32_t>(tokens.size()));
    const float* mean =
        llama_decode(context_.get(), batch) == 0 ? llama_get_embeddings_seq(context_.get(), 0) : nullptr;
    if (mean == nullptr) throw std::runtime_error{"the model gave no vector"};
    return {mean, mean + llama_model_n_embd(model_.get())};
  }

 private:
  [[nodiscard]] std::vector<llama_token> tokens_of(const std::string& text) const {
    std::vector<llama_token> tokens;
    const auto tokenize = [&] {
      return llama_tokenize(llama_model_get_vocab(model_.get()), text.data(), static_cast<int32_t>(text.size()),
                            tokens.data(), static_cast<int32_t>(tokens.size()), true, false);
    };
    tokens.resize(-tokenize());  // without room, it says how much it needs
    tokens.resize(std::min<size_t>(tokenize(), most_tokens_));
    return tokens;
  }

  uint32_t most_tokens_;
  llama_model_ptr model_;
  llama_context_ptr context_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error{"this is for `sea model` and `sea predict` to start"};
  llama_log_set(
      [](ggml_log_level level, const char* text, void*) {
        if (level == GGML_LOG_LEVEL_ERROR) std::cerr << "sea-model: " << text;
      },
      nullptr);
  llama_backend_init();
  Encoder encoder{argv[1], static_cast<uint32_t>(std::stoul(argv[2]))};
  nlohmann::json vectors = nlohmann::json::array();
  for (const nlohmann::json& text : nlohmann::json::parse(std::cin)) vectors.push_back(encoder.vector_of(text));
  return std::cout << vectors << std::endl ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "sea-model: " << error.what() << '\n';
  return 1;
}
