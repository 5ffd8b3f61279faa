// Reads the data that html.cpp wrote, and starts each part of the page.
function readJob() {
  const job = JSON.parse(byId("data").textContent);
  const traffic = ["read", "written", "calls", "time"];
  const columns = {
    totals: traffic,
    served: ["tier", "files", ...traffic],
    roles: ["files", ...traffic],
    processes: ["parent", "program", "id", "command", "start", "end", "status", "userTime", "cpuWait", "lockWait",
                "peakMemory", ...traffic],
    directories: ["parent", "name", "files", "byCategory", ...traffic],
    files: ["path", "parent", "category", "size", "writer", "reader", ...traffic],
    flows: ["from", "to", "bytes", "files"],
    footprint: ["time", "bytes"],
    findings: ["kind", "evidence", "cure"],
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
    file.writer = job.programs[file.writer] ?? "";
    file.reader = job.programs[file.reader] ?? "";
  }
  return job;
}

const job = readJob();
showFacts(job);
showFigures(job);
showFindings(job);
const period = new TimeWindow(job.duration);
const parts = {
  timeline: new Timeline(job, period),
  footprint: new FootprintChart(job, period),
  treemap: new Treemap(job),
  flow: new FlowChart(job),
  table: new FileTable(job),
};
addEventListener("scroll", () => showTooltip(null));
