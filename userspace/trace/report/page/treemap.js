// Directories and files as nested tiles, whose areas stand for bytes written, bytes read or time.
const MOST_TILES = 150; // in one directory
const SMALLEST_TILE = 60; // square pixels
const DEEPEST_TILE = 3;
const TITLE_HEIGHT = 17;

// Gives each value, largest first, a part of `area`. A strip grows for as long as that makes its tiles squarer.
function squarify(values, area) {
  let { x, y, width, height } = area;
  const scale = (width * height) / sum(values, (value) => value);
  const tiles = [];
  while (tiles.length < values.length) {
    const first = tiles.length;
    const side = Math.min(width, height);
    const worstShape = (total, last) =>
      Math.max((side * side * values[first]) / (total * total * scale), (total * total * scale) / (side * side * last));
    let [total, end] = [values[first], first + 1];
    while (end < values.length && worstShape(total + values[end], values[end]) <= worstShape(total, values[end - 1])) {
      total += values[end++];
    }
    const thickness = (total * scale) / side;
    const upright = width >= height;
    let along = 0;
    for (const value of values.slice(first, end)) {
      const length = (side * value) / total;
      tiles.push(upright ? { x, y: y + along, width: thickness, height: length }
                         : { x: x + along, y, width: length, height: thickness });
      along += length;
    }
    if (upright) [x, width] = [x + thickness, width - thickness];
    else [y, height] = [y + thickness, height - thickness];
  }
  return tiles;
}

function bytesOf(entry, category, measure) {
  if (measure === "time") return bytesOf(entry, category, "read") + bytesOf(entry, category, "written");
  if (entry.shown) {
    return bytesOf(entry.directory, category, measure) - sum(entry.shown, (each) => bytesOf(each, category, measure));
  }
  if (entry.entries) return (measure === "read" ? entry.readByCategory : entry.writtenByCategory)[category];
  return entry.category === category ? entry[measure] : 0;
}

function colourOf(entry, measure) {
  if (entry.path) return CATEGORIES[entry.category];
  const bytes = CATEGORIES.map((_, category) => bytesOf(entry, category, measure));
  return bytes.some((each) => each > 0) ? CATEGORIES[bytes.indexOf(Math.max(...bytes))] : "outside";
}

// What a directory holds besides `shown`, so that its tiles always add up to it.
function remainderOf(directory, shown) {
  const rest = { directory, shown, name: "the rest" };
  for (const [field, part] of Object.entries(totalOf(shown))) rest[field] = directory[field] - part;
  return rest;
}

function ancestry(entry) {
  const line = [];
  for (; entry; entry = entry.directory) line.push(entry);
  return line.reverse();
}

const pathOf = (directory) => ancestry(directory).map((each) => each.name).join("/") + "/";

// Goes down through directories that hold nothing but one other.
function skipChain(entry) {
  const leadsOn = ({ entries, files, time }) =>
    entries?.length === 1 && entries[0].entries && entries[0].files === files && entries[0].time >= 0.99 * time;
  while (leadsOn(entry)) entry = entry.entries[0];
  return entry;
}

class Treemap extends Chart {
  constructor(job) {
    super("treemap");
    for (const directory of job.directories) {
      directory.entries = [];
      directory.directory = job.directories[directory.parent];
      directory.directory?.entries.push(directory);
    }
    for (const file of job.files) {
      file.directory = job.directories[file.parent];
      file.directory.entries.push(file);
    }
    byId("treemap-legend").append(...CATEGORIES.map((category) => legendEntry(category, categoryLabel(category))));
    if (job.directories.length < job.directoryCount) {
      byId("treemap-note").textContent = `Shows the ${formatCount(job.directories.length)} busiest of ` +
        `${formatCount(job.directoryCount)} directories; the others count in those above them.`;
    }
    this.totals = new DirectoryTotals(job, (directory) => this.open(directory));
    byId("treemap-measure").value = job.measure;
    byId("treemap-measure").addEventListener("change", () => this.open(this.current));
    byId("treemap-open").addEventListener("change", ({ target }) => this.open(this.choices[target.selectedIndex - 1]));
    this.canvas.addEventListener("click", (event) => {
      const directory = this.tilesAt(event.offsetX, event.offsetY).find((tile) => tile.entry.entries)?.entry;
      if (directory) this.open(directory);
    });
    this.open(skipChain(job.directories[job.firstDirectory]));
  }

  open(directory) {
    this.current = directory;
    this.measure = byId("treemap-measure").value;
    const steps = ancestry(directory).flatMap((each, depth) => {
      const step = element("button", "", each.name || "/");
      step.addEventListener("click", () => {
        this.open(each);
        byId("treemap-path").lastChild.focus();
      });
      return depth > 1 ? ["/", step] : [step];
    });
    byId("treemap-path").replaceChildren(...steps);
    this.choices = this.largest(directory.entries.filter((entry) => entry.entries));
    byId("treemap-open").replaceChildren(new Option("Open…"), ...this.choices.map((each) => new Option(each.name)));
    this.totals.show(directory);
    this.selected = undefined;
    showTooltip(null);
    this.redraw();
  }

  press(key) {
    const wanted = { Enter: this.selected?.entry, Backspace: this.current.directory }[key];
    if (wanted?.entries) this.open(wanted);
    return wanted?.entries || super.press(key);
  }

  largest(entries, most = MOST_TILES) {
    const { measure } = this;
    return entries.filter((entry) => entry[measure] > 0).sort((a, b) => b[measure] - a[measure]).slice(0, most);
  }

  draw() {
    const view = [this.current, this.measure, this.width, this.height];
    if (!this.view?.every((each, index) => each === view[index])) {
      [this.view, this.tiles, this.selected] = [view, [], undefined];
      const area = { x: 0, y: 0, width: this.width, height: this.height };
      if (this.current[this.measure] > 0) this.arrange(this.current, area, 1);
    }
    const nothing = { read: "Nothing was read", written: "Nothing was written", time: "No time was spent" };
    if (this.tiles.length === 0) this.sayEmpty(`${nothing[this.measure]} here.`);
    for (const tile of this.tiles) this.drawTile(tile);
  }

  arrange(directory, area, depth) {
    const least = (directory[this.measure] * SMALLEST_TILE) / (area.width * area.height);
    const shown = this.largest(directory.entries.filter((entry) => entry[this.measure] >= least));
    const entries = this.largest([remainderOf(directory, shown), ...shown], Infinity);
    const names = entries.map((outer) => {
      const entry = skipChain(outer);
      const parts = ancestry(entry).slice(ancestry(outer).length - 1).map((each) => each.name);
      return parts.join("/") + (entry.entries ? "/" : "");
    });
    const marks = markDifferences(names);
    squarify(entries.map((entry) => entry[this.measure]), area).forEach(({ x, y, ...size }, index) => {
      const [entry, width, height] = [skipChain(entries[index]), size.width - 1, size.height - 1];
      if (!(width > 0 && height > 0)) return;
      const isOpen = entry.entries?.length > 0 && depth < DEEPEST_TILE && width > 70 && height > 3 * TITLE_HEIGHT;
      this.tiles.push({ x, y, width, height, entry, depth, isOpen, name: names[index], mark: marks[index] });
      const inside = { x: x + 3, y: y + TITLE_HEIGHT, width: width - 5, height: height - TITLE_HEIGHT - 2 };
      if (isOpen) this.arrange(entry, inside, depth + 1);
    });
  }

  drawTile({ x, y, width, height, entry, depth, isOpen, name, mark }) {
    const amount = MEASURES[this.measure](entry);
    if (isOpen) {
      this.box(depth % 2 ? "idle" : "card", x, y, width, height);
      const title = width > 150 ? `${name}  ${amount}` : name;
      return this.label(title, x + 4, y + TITLE_HEIGHT / 2 + 1, { room: width - 8, mark });
    }
    this.box(colourOf(entry, this.measure), x, y, width, height);
    const text = { room: width - 7, colour: "on-role" };
    if (height > 15) this.label(name, x + 4, y + 9, { ...text, mark });
    if (height > 30 && width > 60) this.label(amount, x + 4, y + 23, text);
  }

  // Outermost first.
  tilesAt(x, y) {
    const within = (offset, length) => offset >= 0 && offset < length;
    return this.tiles.filter((tile) => within(x - tile.x, tile.width) && within(y - tile.y, tile.height));
  }

  items() {
    return this.tiles;
  }

  itemAt(x, y) {
    const tiles = this.tilesAt(x, y);
    this.canvas.style.cursor = tiles.some((tile) => tile.entry.entries) ? "pointer" : "";
    return tiles.at(-1);
  }

  boxOf(tile) {
    return tile;
  }

  describe({ entry }) {
    if (entry.path) return { title: entry.path, rows: [["Role", roleOf(entry)], ...describeTraffic(entry)] };
    const title =
      entry.shown ? `Smaller files, and calls on other names, in ${pathOf(entry.directory)}` : pathOf(entry);
    return { title, rows: [["Files", formatCount(entry.files)], ...describeTraffic(entry)] };
  }
}
