// A table that sorts by any column, and shows a page of its rows at a time.
const ROWS_PER_PAGE = 100;

const numberColumn = (title, field, format = (row) => formatCount(row[field])) =>
  ({ title, field, kind: "number", key: (row) => row[field], show: (row) => (row[field] ? format(row) : "–") });
const timeColumn = (title, field) => numberColumn(title, field, (row) => formatTime(row[field]));
const sizeColumn = (title, field) => numberColumn(title, field, (row) => formatSize(row[field]));
const BYTE_COLUMNS = [numberColumn("Read", "read", formatRead), numberColumn("Written", "written", formatWritten)];

class Table {
  // A column has a title, a kind, which is its cells' class, key(row) to sort by, and show(row).
  constructor(id, rowClass, columns, firstSortedBy) {
    this.rowClass = rowClass;
    this.columns = columns;
    this.rows = [];
    const button = (title, action) => {
      const made = element("button", "", title);
      made.addEventListener("click", action);
      return made;
    };
    this.headings = columns.map((column) =>
      element("th", column.kind, button(column.title, () => this.sortBy(column))));
    this.body = element("tbody", "");
    this.frame = element("div", "rows",
      element("table", "", element("thead", "", element("tr", "", ...this.headings)), this.body));
    Object.assign(this.frame, { tabIndex: 0, role: "region", ariaLabel: `Table of ${id}` });
    this.place = element("span", "");
    this.pager = element("div", "pager", this.place, button("Previous", () => this.turnTo(this.page - 1)),
      button("Next", () => this.turnTo(this.page + 1)));
    byId(id).append(this.frame, this.pager);
    this.sortBy(columns.find((column) => column.field === firstSortedBy));
  }

  sortBy(column) {
    this.ascending = column === this.column ? !this.ascending : column.kind !== "number";
    this.column = column;
    for (const heading of this.headings) heading.removeAttribute("aria-sort");
    this.headings[this.columns.indexOf(column)].setAttribute("aria-sort", this.ascending ? "ascending" : "descending");
    this.setRows(this.rows);
  }

  setRows(rows) {
    const direction = this.ascending ? 1 : -1;
    this.rows = [...rows].sort((a, b) => {
      const [first, second] = [this.column.key(a), this.column.key(b)];
      return first < second ? -direction : first > second ? direction : 0;
    });
    this.turnTo(0);
  }

  turnTo(page) {
    const count = this.rows.length;
    this.page = clamp(page, 0, Math.ceil(count / ROWS_PER_PAGE) - 1);
    const first = this.page * ROWS_PER_PAGE;
    const rows = this.rows.slice(first, first + ROWS_PER_PAGE);
    this.body.replaceChildren(...rows.map((row) =>
      element("tr", this.rowClass, ...this.columns.map((column) => element("td", column.kind, column.show(row))))));
    this.pager.hidden = count <= ROWS_PER_PAGE;
    this.place.textContent =
      `${formatCount(first + 1)} to ${formatCount(first + rows.length)} of ${formatCount(count)}`;
    this.frame.scrollTop = 0;
  }
}
