// Directories and files as nested tiles, whose areas stand for bytes or for time.
const MOST_TILES = 150; // in one directory
const SMALLEST_TILE = 60; // square pixels
const DEEPEST_TILE = 3;
const TITLE_HEIGHT = 17;
const SUMMED = ["files", "bytes", "read", "written", "calls", "time"];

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

const largestCategory = (bytes) => (bytes.some((each) => each > 0) ? bytes.indexOf(Math.max(...bytes)) : null);

// What a directory holds besides `shown`, so that its tiles always add up to it.
function remainderOf(directory, shown) {
  const rest = { directory, name: "the rest", isRemainder: true };
  for (const field of SUMMED) rest[field] = directory[field] - sum(shown, (entry) => entry[field]);
  const bytesOf = (entry, category) => entry.byCategory?.[category] ?? (entry.category === category ? entry.bytes : 0);
  rest.category = largestCategory(
    directory.byCategory.map((bytes, category) => bytes - sum(shown, (entry) => bytesOf(entry, category))));
  return rest;
}

function ancestry(entry) {
  const line = [];
  for (; entry; entry = entry.directory) line.push(entry);
  return line.reverse();
}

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
      directory.category = largestCategory(directory.byCategory);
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
    showTooltip(null);
    this.redraw();
  }

  largest(entries, most = MOST_TILES) {
    const { measure } = this;
    return entries.filter((entry) => entry[measure] > 0).sort((a, b) => b[measure] - a[measure]).slice(0, most);
  }

  draw() {
    this.tiles = [];
    if (this.current[this.measure] === 0) return this.sayEmpty("Nothing was read or written here.");
    this.drawContents(this.current, { x: 0, y: 0, width: this.width, height: this.height }, 1);
  }

  drawContents(directory, area, depth) {
    const least = (directory[this.measure] * SMALLEST_TILE) / (area.width * area.height);
    const shown = this.largest(directory.entries.filter((entry) => entry[this.measure] >= least));
    const entries = this.largest([remainderOf(directory, shown), ...shown], Infinity);
    squarify(entries.map((entry) => entry[this.measure]), area).forEach((tile, index) => {
      this.drawTile(entries[index], { ...tile, width: tile.width - 1, height: tile.height - 1 }, depth);
    });
  }

  drawTile(outer, tile, depth) {
    const { x, y, width, height } = tile;
    if (!(width > 0 && height > 0)) return;
    const entry = skipChain(outer);
    this.tiles.push({ ...tile, entry });
    const names = ancestry(entry).slice(ancestry(outer).length - 1).map((each) => each.name);
    const name = names.join("/") + (entry.entries ? "/" : "");
    const amount = this.measure === "bytes" ? formatSize(entry.bytes) : formatTime(entry.time);
    if (entry.entries?.length > 0 && depth < DEEPEST_TILE && width > 70 && height > 3 * TITLE_HEIGHT) {
      this.box(depth % 2 ? "idle" : "card", x, y, width, height);
      this.label(width > 150 ? `${name}  ${amount}` : name, x + 4, y + TITLE_HEIGHT / 2 + 1, { room: width - 8 });
      const inside = { x: x + 3, y: y + TITLE_HEIGHT, width: width - 5, height: height - TITLE_HEIGHT - 2 };
      return this.drawContents(entry, inside, depth + 1);
    }
    this.box(CATEGORIES[entry.category] ?? "outside", x, y, width, height);
    const text = { room: width - 7, colour: "on-role" };
    if (height > 15) this.label(name, x + 4, y + 9, text);
    if (height > 30 && width > 60) this.label(amount, x + 4, y + 23, text);
  }

  // Outermost first.
  tilesAt(x, y) {
    const within = (offset, length) => offset >= 0 && offset < length;
    return this.tiles.filter((tile) => within(x - tile.x, tile.width) && within(y - tile.y, tile.height));
  }

  describe(x, y) {
    const tiles = this.tilesAt(x, y);
    this.canvas.style.cursor = tiles.some((tile) => tile.entry.entries) ? "pointer" : "";
    const entry = tiles.at(-1)?.entry;
    if (!entry) return null;
    if (entry.path) return { title: entry.path, rows: [["Role", roleOf(entry)], ...describeTraffic(entry)] };
    const path = ancestry(entry.isRemainder ? entry.directory : entry).map((each) => each.name).join("/") + "/";
    const title = entry.isRemainder ? `Smaller files, and calls on other names, in ${path}` : path;
    return { title, rows: [["Files", formatCount(entry.files)], ...describeTraffic(entry)] };
  }
}
