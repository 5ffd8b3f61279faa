// Stops itself while it holds the lock of the table in a run's directory, as a process of the job may be stopped.
#include <csignal>

#include "table/transaction.h"

int main(int count, char** words) {
  sea::view::Table table;
  if (count != 2 || table.attach(words[1]) != 0) return 1;
  const sea::view::Transaction lock{table};
  return raise(SIGSTOP);
}
