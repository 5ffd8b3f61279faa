// The history's part in one `sea run`. Whatever is wrong with it costs a warning and a few seconds at most.
#pragma once

#include "history/job_identity.h"
#include "history/store.h"
#include "history/stored_order.h"
#include "history/stored_startup.h"
#include "policies/predictor/cascade.h"
#include "policies/rules/policy.h"
#include "run/summary/usage.h"

namespace sea::history {

predictor::Prediction predict(const predictor::Task& task, const std::vector<Record>& records,
                              predictor::Use use = predictor::Use::both);

class HistoryClient {
 public:
  // Nothing if there is no history to be had.
  static std::optional<HistoryClient> consult(const std::vector<std::string>& command);

  [[nodiscard]] const predictor::Prediction& prediction() const { return findings_.prediction; }
  // From this script's last good run.
  [[nodiscard]] std::optional<policy::Policy> learned_policy() const;
  // The same as it is stored, with its reasons. Empty if there is none.
  [[nodiscard]] const std::string& policy_text() const { return policy_; }
  [[nodiscard]] const mover::Startup& startup() const { return startup_; }
  [[nodiscard]] const mover::InputOrder& input_order() const { return order_; }
  void remember(const run::RunReport& report, const run::Ending& ending, const run::Usage& usage) const;

 private:
  struct Findings {
    JobIdentity job;
    predictor::Prediction prediction;
    size_t policy_size = 0;
    size_t startup_size = 0;
    size_t order_size = 0;
    size_t script_size = 0;
  };

  HistoryClient(Store store, std::vector<std::string> command)
      : store_{std::move(store)}, command_{std::move(command)} {}
  [[nodiscard]] std::string look_up(bool keeps_script) const;

  Store store_;
  std::vector<std::string> command_;
  Findings findings_;
  std::string policy_;
  std::string script_;  // if it is to be kept
  mover::Startup startup_;
  mover::InputOrder order_;
  bool has_damage_ = false;
};

}  // namespace sea::history
