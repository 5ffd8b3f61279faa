// Reads the data that html.cpp wrote, and starts each part of the page.
function readJob() {
  const job = JSON.parse(byId("data").textContent);
  const traffic = TRAFFIC;
  const columns = {
    totals: traffic,
    served: ["tier", "files", ...traffic],
    roles: ["files", ...traffic],
    processes: ["parent", "program", "id", "command", "start", "end", "status", "userTime", "cpuWait", "lockWait",
                "peakMemory", ...traffic],
    directories: ["parent", "name", "files", "readByCategory", "writtenByCategory", ...traffic],
    files: ["path", "parent", "category", "size", "writers", "writerCount", "reader", ...traffic],
    programTotals: ["program", "processes", "userTime", "peakMemory", "allTime", ...traffic],
    flowNodes: traffic,
    flows: ["from", "to", "bytes", "distinctBytes", "files"],
    footprint: ["time", "bytes"],
    findings: ["kind", "evidence", "cure", "lines"],
  };
  for (const [list, names] of Object.entries(columns)) {
    job[list] = job[list].map((row) => {
      const record = {};
      names.forEach((name, index) => (record[name] = row[index]));
      record.bytes ??= record.read + record.written;
      return record;
    });
  }
  for (const file of job.files) {
    file.name = file.path.slice(file.path.lastIndexOf("/") + 1);
    file.files = 1;
    file.writers = file.writers.flatMap((program, at, all) => (at % 2 ? [] : [[job.programs[program], all[at + 1]]]));
    file.writer = file.writers[0]?.[0] ?? "";
    file.reader = job.programs[file.reader] ?? "";
  }
  // What the treemap and the tables start with. A sum of both ways would rank a file by how often it was read.
  job.measure = job.totals[0].written > job.roles[0].read / 10 ? "written" : "read";
  return job;
}

const job = readJob();
showFacts(job);
showVerdict(job.verdict);
showFigures(job);
showFindings(job);
for (const title of document.querySelectorAll("h2.sums")) title.append(wholeJobLabel());
// Before the charts' own listeners, which put back the tooltip of what the keyboard has selected.
addEventListener("scroll", () => showTooltip(null));
const period = new TimeWindow(job.duration);
const parts = {
  timeline: new Timeline(job, period),
  footprint: new FootprintChart(job, period),
  treemap: new Treemap(job),
  flow: new FlowChart(job),
  programs: new ProgramTotals(job),
  table: new FileTable(job),
};
// After Back, the browser refills the controls and tells none of their listeners.
addEventListener("pageshow", () => {
  parts.treemap.open(parts.treemap.current);
  parts.table.filter();
});
