// Keeps the journal (journal_format.h) level with the table. A transaction calls these as it commits, so no other code
// needs to know of the journal, and the two change together or not at all.
#pragma once

#include "table/records.h"

namespace sea::view {

class Transaction;

void write_journal(Transaction& tx, Ref<Entry> entry);
void write_journal(Transaction& tx, Ref<Local> local);
void write_journal(Transaction& tx, Ref<Directory> directory);
void write_journal(Transaction& tx, Ref<Temporary> temporary);
// For the run's own state. It comes last, since it says where the records end.
void write_journal(Transaction& tx);
// For a rename on the base that the job is about to make.
JournalSlot write_journal(Transaction& tx, Handle<Entry> source, Handle<Entry> target);
void erase_from_journal(Transaction& tx, JournalSlot slot);

}  // namespace sea::view
