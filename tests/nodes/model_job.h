// One thread of a job. It makes random calls as view/peers.cpp would, and checks each answer against the truth.
#pragma once

#include "model_store.h"

namespace sea::peers::simulation {

class ModelJob {
 public:
  ModelJob(World& world, ModelStore& store, Node& node) : world_{world}, store_{store}, node_{node} {}

  // False if the call failed with EIO.
  Task<bool> call();

 private:
  struct Found {
    std::string path;
    int error = 0;
    Thing thing;
    bool is_held = false;
    Message seen;
  };
  static constexpr int kAgain = -1;

  Task<Found> find(std::string path);
  Task<int> hold(Found found, Purpose purpose);
  [[nodiscard]] bool still_holds(const Found& found);
  void put(const std::string& path, Thing thing);
  void check(const std::string& path, const char* call, const std::function<bool(Thing)>& fits);

  // These give 0, an error number, or kAgain.
  Task<int> read(std::string path);
  Task<int> write(std::string path, Thing::Kind kind);
  Task<int> remove(std::string path);
  Task<int> rename(std::string from, std::string to);
  Task<int> list(std::string directory);

  World& world_;
  ModelStore& store_;
  Node& node_;
  const World::Watch* watch_ = nullptr;
  std::vector<std::multiset<std::string>::iterator> pins_;
};

}  // namespace sea::peers::simulation
