// The tables of totals by program and by directory.
class ProgramTotals extends Table {
  constructor(job) {
    const name = (row) => job.programs[row.program];
    super("programs", "program", [
      { title: "Program", kind: "", key: name, show: name }, numberColumn("Processes", "processes"), ...BYTE_COLUMNS,
      timeColumn("In I/O", "allTime"), timeColumn("Computing", "userTime"),
    ], job.measure);
    this.setRows(job.programTotals);
    if (job.programTotals.length < job.programCount) {
      byId("programs-note").textContent =
        `Lists the ${formatCount(job.programTotals.length)} busiest of ${formatCount(job.programCount)} programs.`;
    }
  }
}

class DirectoryTotals extends Table {
  constructor(job, open) {
    const show = (directory) => {
      if (directory === this.current) return element("strong", "", pathOf(directory));
      const button = element("button", "", `${directory.name}/`);
      button.addEventListener("click", () => {
        open(directory);
        this.frame.focus();
      });
      return button;
    };
    super("directories", "directory", [
      { title: "Directory", kind: "", key: pathOf, show }, numberColumn("Files", "files"), ...BYTE_COLUMNS,
      numberColumn("Calls", "calls"), timeColumn("In I/O", "time"),
    ], job.measure);
  }

  show(directory) {
    this.current = directory;
    this.setRows([directory, ...directory.entries.filter((entry) => entry.entries)]);
  }
}
