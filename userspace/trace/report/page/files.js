// The table of files, and its filter.
function pathCell(file) {
  return element("div", "path", element("span", "", file.path.slice(0, -file.name.length)),
    element("span", "", file.name));
}

function writersCell({ writers, writerCount }) {
  if (writerCount <= 1) return writers[0]?.[0] ?? "–";
  const more = writerCount > writers.length ? [`and ${formatCount(writerCount - writers.length)} more`] : [];
  return [...writers.map(([name, bytes]) => `${name} (${formatSize(bytes)})`), ...more].join("\n");
}

const FILE_COLUMNS = [
  { title: "Path", kind: "", key: (file) => file.path, show: pathCell },
  { title: "Role", kind: "words", key: roleOf, show: (file) => legendEntry(CATEGORIES[file.category], roleOf(file)) },
  { title: "Written by", kind: "words", key: (file) => file.writer, show: writersCell },
  { title: "First read by", kind: "words", key: (file) => file.reader, show: (file) => file.reader || "–" },
  sizeColumn("Size", "size"), ...BYTE_COLUMNS, numberColumn("Calls", "calls"), timeColumn("In I/O", "time"),
];

const escapeForRegExp = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

// As in a shell, with ** for any number of directories.
const globAsRegExp = (glob) => glob.replace(/\*\*+\/?|\[!?\w[\w-]*\]|[^]/g, (part) => {
  if (part.startsWith("**")) return part.endsWith("/") ? "(.*/)?" : ".*";
  if (part.length > 1) return part.replace("[!", "[^");
  return { "*": "[^/]*", "?": "[^/]" }[part] ?? escapeForRegExp(part);
});

// Returns a test of a file. A word is a part of its row or of its absolute path, a path from the job's working
// directory, or a pattern for its name or that of a directory above it.
function matcherFor(word, workingDirectory) {
  let start = "";
  if (/^\.\.?\//.test(word)) {
    const parts = workingDirectory.split("/").filter(Boolean);
    for (let step; (step = /^(\.\.?)\/+/.exec(word)); word = word.slice(step[0].length)) {
      if (step[1] === "..") parts.pop();
    }
    start = ["", ...parts, ""].join("/");
  }
  const isAbsolute = word.startsWith("/");
  const holdsWord = (file) => (start ? file.absolute.startsWith(start + word)
                                     : (isAbsolute ? file.absolute : file.searched).includes(word));
  if (!/[*?[]/.test(word)) return holdsWord;
  try {
    const anchor = start || isAbsolute ? `^${escapeForRegExp(start)}` : "(^|/)";
    const pattern = new RegExp(`${anchor}${globAsRegExp(word.replace(/\/$/, ""))}(/|$)`);
    return (file) => holdsWord(file) || pattern.test(start || isAbsolute ? file.absolute : file.lowerPath);
  } catch {
    return holdsWord; // a range such as [z-a]
  }
}

class FileTable extends Table {
  constructor(job) {
    super("files", "file", FILE_COLUMNS, job.measure);
    this.job = job;
    this.workingDirectory = job.workingDirectory.toLowerCase();
    for (const file of job.files) {
      file.lowerPath = file.path.toLowerCase();
      file.absolute = file.path.startsWith("/") ? file.lowerPath : `${this.workingDirectory}/${file.lowerPath}`;
      file.searched = [file.path, ...file.writers.map(([name]) => name), file.reader].join(" ").toLowerCase();
    }
    byId("files-role").append(...CATEGORIES.map((category, index) => new Option(categoryLabel(category), index)));
    for (const id of ["files-filter", "files-role"]) byId(id).addEventListener("input", () => this.filter());
    if (job.files.length < job.directories[0].files) {
      byId("files-note").textContent = `Lists the ${formatCount(job.files.length)} busiest of ` +
        `${formatCount(job.directories[0].files)} files; sea report --json lists them all.`;
    }
    byId("files-place").textContent = `Relative paths start at ${job.workingDirectory}.`;
    this.filter();
  }

  filter() {
    const { files, roles } = this.job;
    const text = byId("files-filter").value.toLowerCase().trim();
    const matcher = (word) => matcherFor(word, this.workingDirectory);
    // A path may have spaces in it.
    const [whole, words] = [matcher(text), text.split(/ +/).map(matcher)];
    const category = byId("files-role").value;
    const isChosen = (index) => category === "" || index === Number(category);
    const listed = files.filter((file) => isChosen(file.category));
    this.setRows(listed.filter((file) => whole(file) || words.every((matches) => matches(file))));

    const all = totalOf(roles.filter((_, index) => isChosen(index)));
    const total = text ? totalOf(this.rows) : all;
    const remark = listed.length === all.files ? ""
      : text ? `, among the ${formatCount(listed.length)} that are listed of ${formatCount(all.files)}`
      : `; ${formatCount(listed.length)} are listed`;
    byId("files-count").textContent =
      `${counted(total.files, "file")}, ${formatRead(total)} read, ${formatWritten(total)} written${remark}`;
  }
}
