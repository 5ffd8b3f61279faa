// The table of files. Only the rows in view are in the document.
const ROW_HEIGHT = 26;
const ROWS_AT_ONCE = 40;

function pathCell(file) {
  const cell = element("div", "path", element("span", "", file.path.slice(0, -file.name.length)),
    element("span", "", file.name));
  cell.title = file.path;
  return cell;
}

const numberColumn = (title, field, format) =>
  ({ title, kind: "number", key: (file) => file[field], show: (file) => (file[field] ? format(file[field]) : "–") });
const programColumn = (title, field) =>
  ({ title, kind: "words", key: (file) => file[field], show: (file) => file[field] || "–" });

const COLUMNS = [
  { title: "Path", kind: "", key: (file) => file.path, show: pathCell },
  { title: "Role", kind: "words", key: roleOf, show: (file) => legendEntry(CATEGORIES[file.category], roleOf(file)) },
  programColumn("Written by", "writer"),
  programColumn("First read by", "reader"),
  numberColumn("Size", "size", formatSize),
  numberColumn("Read", "read", formatSize),
  numberColumn("Written", "written", formatSize),
  numberColumn("Calls", "calls", formatCount),
  numberColumn("In I/O", "time", formatTime),
];

class FileTable {
  constructor(job) {
    this.files = [...job.files];
    this.frame = byId("files");
    this.headings = COLUMNS.map((column) => {
      const button = element("button", "", column.title);
      button.addEventListener("click", () => this.sortBy(column));
      return element("th", column.kind, button);
    });
    this.frame.querySelector("tr").append(...this.headings);
    byId("files-role").append(...CATEGORIES.map((category, index) => new Option(categoryLabel(category), index)));
    for (const id of ["files-filter", "files-role"]) byId(id).addEventListener("input", () => this.filter());
    this.frame.addEventListener("scroll", () => this.showRows());

    const unlisted = remainderOf(job.directories[0], job.files);
    if (unlisted.files > 0) {
      byId("files-note").textContent = `Lists the ${formatCount(job.files.length)} busiest of ` +
        `${formatCount(job.directories[0].files)} files. The other ${formatCount(unlisted.files)} moved ` +
        `${formatSize(unlisted.bytes)} and count in every total; sea report --json lists them all.`;
    }
    byId("files-place").textContent = `Relative paths start at ${job.workingDirectory}.`;
    this.sortBy(COLUMNS.at(-1));
  }

  sortBy(column) {
    this.ascending = column === this.column ? !this.ascending : column.kind !== "number";
    this.column = column;
    const direction = this.ascending ? 1 : -1;
    this.files.sort((a, b) => {
      const [first, second] = [column.key(a), column.key(b)];
      return first < second ? -direction : first > second ? direction : 0;
    });
    for (const heading of this.headings) heading.removeAttribute("aria-sort");
    this.headings[COLUMNS.indexOf(column)].setAttribute("aria-sort", this.ascending ? "ascending" : "descending");
    this.filter();
  }

  filter() {
    const words = byId("files-filter").value.toLowerCase().split(" ").filter(Boolean);
    const category = byId("files-role").value;
    const mentions = (file, word) =>
      (file.searched ??= `${file.path} ${file.writer} ${file.reader}`.toLowerCase()).includes(word);
    this.matches = this.files.filter((file) =>
      (category === "" || file.category === Number(category)) && words.every((word) => mentions(file, word)));
    byId("files-count").textContent = `${counted(this.matches.length, "file")}, ` +
      `${formatSize(sum(this.matches, (file) => file.read))} read, ` +
      `${formatSize(sum(this.matches, (file) => file.written))} written`;
    this.frame.querySelector("table").setAttribute("aria-rowcount", this.matches.length + 1);
    this.frame.scrollTop = 0;
    this.showRows();
  }

  showRows() {
    const first = clamp(Math.floor(this.frame.scrollTop / ROW_HEIGHT) - 10, 0, this.matches.length - ROWS_AT_ONCE);
    const row = (className, count, ...cells) => {
      const made = element("tr", className, ...cells);
      made.style.height = `${count * ROW_HEIGHT}px`;
      return made;
    };
    const rows = this.matches.slice(first, first + ROWS_AT_ONCE).map((file, index) => {
      const made = row("file", 1, ...COLUMNS.map((column) => element("td", column.kind, column.show(file))));
      made.setAttribute("aria-rowindex", first + index + 2);
      return made;
    });
    const spacer = (count) => row("", count, element("td", ""));
    this.frame.querySelector("tbody")
      .replaceChildren(spacer(first), ...rows, spacer(this.matches.length - first - rows.length));
  }
}
