// Every process as a bar, with its children below it.
const TIMELINE_HEIGHT = 520;
const [THINNEST_ROW, THICKEST_ROW] = [15, 22]; // each has room for a label

// Sets `offset`, the first row of each family, so that those alive together do not meet. Returns the rows used.
function stackFamilies(siblings) {
  const busyUntil = [];
  for (const process of siblings.sort((a, b) => a.start - b.start)) {
    let offset = 0;
    for (let row = 0; row < offset + process.familyRows && row < busyUntil.length; ++row) {
      if (busyUntil[row] > process.start) offset = row + 1;
    }
    process.offset = offset;
    for (let row = offset; row < offset + process.familyRows; ++row) busyUntil[row] = process.familyEnd;
  }
  return busyUntil.length;
}

// Returns the processes of each row. Parents come before their children, so no recursion is needed.
function arrangeInRows(processes) {
  const children = processes.map(() => []);
  const roots = [];
  for (let index = processes.length - 1; index >= 0; --index) {
    const process = processes[index];
    process.familyRows = 1 + stackFamilies(children[index].reverse());
    process.familyEnd = children[index].reduce((end, child) => Math.max(end, child.familyEnd), process.end);
    (children[process.parent] ?? roots).push(process);
  }
  const rows = Array.from({ length: stackFamilies(roots.reverse()) }, () => []);
  for (const process of processes) {
    process.row = process.offset + (process.parent === null ? 0 : processes[process.parent].row + 1);
    rows[process.row].push(process);
  }
  return rows;
}

function describeStatus(status) {
  if (status === null) return "whose end was not recorded";
  return status & 0x7f ? `killed by signal ${status & 0x7f}` : `exit status ${(status >> 8) & 0xff}`;
}

class Timeline extends TimeChart {
  constructor(job, period) {
    super("timeline", period);
    this.programs = job.programs;
    this.processes = job.processes;
    nameProcesses(job.processes, job.programs);
    this.rows = arrangeInRows(job.processes);
    this.rowHeight = clamp(Math.floor(TIMELINE_HEIGHT / this.rows.length), THINNEST_ROW, THICKEST_ROW);
    this.fullHeight = this.rows.length * this.rowHeight;
    this.shownHeight = clamp(this.fullHeight, 2 * THICKEST_ROW, TIMELINE_HEIGHT);
    this.scrolled = 0;
    this.canvas.style.height = `${this.shownHeight + AXIS_HEIGHT}px`;
    byId("timeline-legend").append(legendEntry("io", "in I/O"), legendEntry("compute", "computing"),
      legendEntry("waiting", "waiting for a core or lock"), legendEntry("idle", "asleep or other"));
    if (job.processes.length < job.processCount) {
      byId("timeline-note").textContent = `Shows the ${formatCount(job.processes.length)} longest of ` +
        `${formatCount(job.processCount)} processes; the figures above count them all.`;
    }
  }

  scroll(pixels) {
    const before = this.scrolled;
    this.scrolled = clamp(before + pixels, 0, this.fullHeight - this.shownHeight);
    if (this.scrolled !== before) this.redraw();
    return this.scrolled !== before;
  }

  rowAt(y) {
    return Math.floor((y + this.scrolled) / this.rowHeight);
  }

  draw() {
    if (this.rows.length === 0) return this.sayEmpty("The trace holds no process.");
    this.drawAxis();
    for (let row = this.rowAt(0); row <= this.rowAt(this.shownHeight); ++row) {
      for (const process of this.rows[row] ?? []) this.drawBar(process, row * this.rowHeight - this.scrolled);
    }
    if (this.fullHeight > this.shownHeight) {
      const scale = this.shownHeight / this.fullHeight;
      const length = Math.max(this.shownHeight * scale, 8);
      this.box("muted", this.width - 4, Math.min(this.scrolled * scale, this.shownHeight - length), 4, length);
    }
  }

  drawBar(process, y) {
    const [left, right] = [this.xOf(process.start), this.xOf(process.end)];
    if (right < 0 || left > this.width) return;
    const width = Math.max(right - left - Math.min((right - left) / 10, 2), 0.7);
    const height = this.rowHeight - 2;
    const waiting = process.cpuWait + process.lockWait;
    const busy = process.time + process.userTime + waiting;
    // Several threads can spend more time than the process lived.
    const whole = Math.max(busy, process.end - process.start, 1);
    const parts = { io: process.time, compute: process.userTime, waiting, idle: whole - busy };
    let done = 0;
    for (const [colour, time] of Object.entries(parts)) {
      const [from, to] = [done / whole, (done += time) / whole];
      // Side by side, the parts of a narrow bar would blur into one colour.
      if (width < 4) {
        this.box(colour, left, y + height * (1 - to), width, height * (to - from));
      } else {
        const x = clamp(left + width * from, 0, this.width);
        this.box(colour, x, y, clamp(left + width * to, 0, this.width) - x, height);
      }
    }
    const textStart = Math.max(left, 0) + 4;
    const room = Math.min(right, this.width) - textStart - 3;
    // A narrow bar says more by its program than by a scrap of an argument.
    const { command, name } = process;
    const commandFits = room > 100 && command && command.length < 80 && this.pen.measureText(command).width <= room;
    const [text, mark] = commandFits ? [command] : room > 70 ? [name, process.mark] : [this.programs[process.program]];
    this.label(text, textStart, y + height / 2, { room, mark });
  }

  items() {
    const { start, length } = this.period;
    return this.processes.filter((process) => process.end >= start && process.start <= start + length);
  }

  itemAt(x, y) {
    const distance = (process) => Math.max(this.xOf(process.start) - x, x - this.xOf(process.end), 0);
    const near = (this.rows[this.rowAt(y)] ?? []).filter((process) => distance(process) < 3);
    return y > this.shownHeight ? undefined : near.sort((a, b) => distance(a) - distance(b))[0];
  }

  reveal(process) {
    const top = process.row * this.rowHeight;
    this.scrolled = clamp(this.scrolled, top + this.rowHeight - this.shownHeight, top);
  }

  boxOf(process) {
    const [left, right] = [process.start, process.end].map((time) => clamp(this.xOf(time), 1, this.width - 1));
    const y = process.row * this.rowHeight - this.scrolled;
    return { x: left, y, width: right - left, height: this.rowHeight - 2 };
  }

  describe(process) {
    return {
      title: process.command || this.programs[process.program],
      rows: [
        ["Process", `${process.id}, ${describeStatus(process.status)}`],
        ["Ran", `${formatTime(process.end - process.start)}, from ${formatMoment(process.start, SECOND / 1000)}`],
        ...describeTraffic(process),
        ["Computing", formatTime(process.userTime)],
        ["Waiting", `${formatTime(process.cpuWait)} for a core, ${formatTime(process.lockWait)} for locks`],
        ["Peak memory", formatSize(process.peakMemory)],
      ],
    };
  }
}
