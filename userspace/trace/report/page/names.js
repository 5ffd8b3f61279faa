// Keeps names apart where there is no room for all of them.

// For each name, the word or number in which it differs from the name that is most like it, as [start, end].
function markDifferences(names) {
  const sorted = [...new Set(names)].sort();
  const shared = (a, b = "") => {
    let length = 0;
    while (length < a.length && a[length] === b[length]) ++length;
    return length;
  };
  const marks = new Map(sorted.map((name, index) => {
    const at = Math.max(shared(name, sorted[index - 1]), shared(name, sorted[index + 1]));
    const [before, after] = [/\d*$/.exec(name.slice(0, at))[0], /^\d+|^.?/u.exec(name.slice(at))[0]];
    return [name, [at - before.length, at + after.length]];
  }));
  return names.map((name) => marks.get(name));
}

// Cuts the end, and the middle too if the marked part would be lost. Empty if nothing of use fits.
function shorten(text, [start, end] = [0, 0], most, fits) {
  if (fits(text)) return text;
  const head = [...text].slice(0, most);
  while (head.length > 0 && !fits(head.join("") + "…")) head.pop();
  if (head.join("").length >= end) return head.length < 3 ? "" : head.join("") + "…";
  const before = [...text.slice(0, start)];
  for (let kept = Math.min(before.length - 1, Math.floor(most)); kept >= 0; --kept) {
    const [first, last] = [before.slice(0, Math.ceil(kept / 2)), before.slice(before.length - Math.floor(kept / 2))];
    const shown = `${first.join("")}…${last.join("")}${text.slice(start, end)}`;
    if (fits(shown)) return shown;
  }
  return "";
}

// Names each process by its program, and by those parts of its command that not all of that program's processes have.
function nameProcesses(processes, programs) {
  const crews = programs.map(() => ({ size: 0, counts: new Map() }));
  const partsOf = (process) => new Set(process.command.split(/[ /]/));
  for (const process of processes) {
    const crew = crews[process.program];
    ++crew.size;
    for (const part of partsOf(process)) crew.counts.set(part, (crew.counts.get(part) ?? 0) + 1);
  }
  for (const process of processes) {
    const { size, counts } = crews[process.program];
    const own = [...partsOf(process)].filter((part) => counts.get(part) < size);
    process.name = [programs[process.program], ...own].join(" ");
  }
  const marks = markDifferences(processes.map((process) => process.name));
  processes.forEach((process, index) => (process.mark = marks[index]));
}
