// The top of the page: the job, the verdict, how far its trace can be trusted, the headline figures and the findings.
const FINDING_TITLES = {
  slow_writes: "The job's own files are slow",
  slow_start: "Software starts slowly",
  slow_reads: "Inputs are slow to read",
  slow_updates: "Changes in place are slow",
  outside_dir: "Shared storage outside the traced directories",
  skew: "One worker has most of the work",
  oversubscription: "More threads than cores",
  lock_wait: "Time lost to locks",
  tiny_io: "Tiny reads and writes",
  failed_lookups: "Many failed lookups",
  written_never_read: "Written and never read",
  repeated_reads: "Read again and again",
};

function showFacts(job) {
  document.title = `Sea report: ${job.command.slice(0, 100)}`;
  byId("command").textContent = job.command;
  const fact = (text, isBad) => element("span", isBad ? "bad" : "", text);
  const lost = `${counted(job.lostEvents, "event")} lost`;
  byId("facts").append(
    fact(new Date(job.startedAt * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" })),
    fact(`${formatTime(job.duration)} on ${counted(job.cores, "core")}`),
    fact(counted(job.processCount, "process", "processes")),
    fact(counted(job.directories[0].files, "file")),
    job.warning ? fact("trace incomplete", true) : fact(`exit status ${job.exitStatus}`, job.exitStatus !== 0),
    fact(`traced with ${job.backend}`),
    fact(lost, job.lostEvents > 0),
    fact(job.findings.length > 0 ? counted(job.findings.length, "finding") : "no findings"),
  );
  byId("traced").textContent = `Traced directories: ${job.traced}`;
  const notice = (text, className) => text && byId("notices").append(element("p", className, text));
  notice(job.warning, "notice bad");
  if (job.lostEvents > 0) notice(`${lost}, so these figures are too low.`, "notice bad");
  notice(job.blindSpots, "notice");
  notice(job.audit, "notice");
  notice(job.mappingCaveat && `${job.mappingCaveat} Figures with ≤ are upper bounds.`, "notice");
}

const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? element("code", "", part) : part));

function pasteBox(lines) {
  const text = element("pre", "", lines.join("\n"));
  const copy = element("button", "", "Copy");
  // navigator.clipboard is missing from a page that is served without HTTPS.
  copy.addEventListener("click", () => {
    getSelection().selectAllChildren(text);
    document.execCommand("copy");
  });
  return element("div", "paste", text, copy);
}

function showVerdict({ kind, sentence, reason, command }) {
  byId("verdict").classList.add(kind);
  byId("verdict").append(element("h2", "", sentence), element("p", "", ...withCode(reason)), pasteBox([command]));
}

// Each part is a colour and an amount.
function meter(...parts) {
  const whole = sum(parts, ([, amount]) => amount);
  const shown = whole > 0 ? parts.filter(([, amount]) => amount > 0) : [["idle", 1]];
  return element("div", "meter", ...shown.map(([colour, amount]) => {
    const part = coloured("", colour);
    part.style.flexGrow = (100 * amount) / (whole || 1);
    return part;
  }));
}

function showFigures(job) {
  const figure = (title, value, remark, bar, detail) => byId("figures").append(element("section", "card",
    element("h2", "", title, wholeJobLabel()), element("p", "value", element("strong", "", value), remark), bar,
    detail));
  const text = (words) => element("p", "", words);
  const [managed, elsewhere, avoidable] = job.totals;

  const io = managed.time + elsewhere.time;
  figure("Time in I/O", percent(io, io + job.userTime), "of I/O and compute",
    meter(["io", io], ["compute", job.userTime]),
    text(`${formatTime(io)} in I/O, ${formatTime(job.userTime)} computing. Waited ` +
         `${formatTime(job.cpuWait)} for a core, ${formatTime(job.lockWait)} for locks.`));

  const left = job.footprint.at(-1)?.bytes ?? 0;
  figure("Peak footprint", formatBound(job.peakFootprint, job.peakMapped), "",
    meter(["accent", left], ["idle", job.peakFootprint - left]),
    text("The most room that the job's own files took. " +
         `It left ${formatBound(left, (left * job.peakMapped) / job.peakFootprint)} behind.`));

  if (job.served.length > 0) {
    const [base, ...tiers] = job.served;
    const local = sum(tiers, (tier) => tier.bytes);
    const share = (place) => text(`${place.tier || "The base"}: ${formatRead(place)} read and ` +
      `${formatWritten(place)} written, in ${counted(place.files, "file")}.`);
    figure("Served by the tiers", formatMoved({ ...totalOf(tiers), bytes: local }),
      `${percent(local, local + base.bytes)} of the bytes`,
      meter(["accent", local], ["idle", base.bytes]), element("div", "", ...job.served.map(share)));
  } else {
    figure("Could stay on the node", formatMoved(avoidable),
      `or ${percent(avoidable.bytes, managed.bytes)}`,
      meter(["accent", avoidable.bytes], ["idle", managed.bytes - avoidable.bytes]),
      text(managed.bytes === 0
        ? "The job read and wrote nothing in the traced directories, which --dir names."
        : "The rest must travel: each input once, and each result."));
  }

  const roles = job.roles.slice(0, -1).map((share, index) => [CATEGORIES[index], share.bytes, formatMoved(share)]);
  figure("Bytes by role", formatMoved(managed), "read and written", meter(...roles),
    element("p", "legend", ...roles.map(([role, , text]) => legendEntry(role, `${role} ${text}`))));
}

function showFindings(job) {
  for (const { kind, evidence, cure, lines } of job.findings) {
    byId("findings").append(element("section", "card finding",
      element("h2", "", FINDING_TITLES[kind] ?? kind, wholeJobLabel()), element("p", "", evidence),
      element("p", "cure", element("strong", "", "Cure: "), ...withCode(cure)),
      ...(lines.length > 0 ? [pasteBox(lines)] : [])));
  }
}
