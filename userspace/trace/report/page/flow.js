// Programs in a column, with arcs for the bytes that went between them. Unlike layers, arcs can show cycles.
const NODE_HEIGHT = 22;
const HEADING_HEIGHT = 16;
const AMOUNT_WIDTH = 70;
const WIDEST_ARC = 9;

class FlowChart extends Chart {
  constructor(job) {
    super("flow");
    const names = ["Files from before", ...job.flowPrograms.map((program) => job.programs[program]),
                   counted(job.otherFlowPrograms, "other program"), "Files left behind", "Deleted unread"];
    const marks = markDifferences(names);
    const nodes = job.flowNodes.map((traffic, index) => ({ ...traffic, name: names[index], mark: marks[index] }));
    [nodes[0].colour, nodes.at(-2).colour, nodes.at(-1).colour] = ["input", "output", "temporary"];
    this.links = job.flows.map((flow) => ({ ...flow, from: nodes[flow.from], to: nodes[flow.to] }));
    this.links.sort((a, b) => b.distinctBytes - a.distinctBytes);
    // A link's bytes are an upper bound if those at either end are.
    for (const link of this.links) {
      const shares = [link.from.mappedToWrite / link.from.written, link.to.mappedToRead / link.to.read];
      link.mappedShare = Math.max(...shares.map((share) => share || 0));
    }
    for (const { from, to, bytes, mappedShare } of this.links) {
      if (from.colour) [from.read, from.mappedToRead] = [from.read + bytes, from.mappedToRead + bytes * mappedShare];
      if (to.colour) [to.written, to.mappedToWrite] = [to.written + bytes, to.mappedToWrite + bytes * mappedShare];
    }
    this.nodes = nodes.filter((node) => node.read + node.written > 0);
    this.canvas.addEventListener("blur", () => this.highlight(undefined));
    this.canvas.addEventListener("pointerleave", () => this.highlight(undefined));
  }

  highlight(chosen) {
    if (chosen === this.chosen) return;
    this.chosen = chosen;
    this.redraw();
  }

  draw() {
    if (this.nodes.length === 0) return this.sayEmpty("No bytes went through files in the traced directories.");
    const pitch = Math.min((this.height - NODE_HEIGHT - HEADING_HEIGHT) / Math.max(this.nodes.length - 1, 1), 64);
    this.nodes.forEach((node, index) => (node.y = HEADING_HEIGHT + NODE_HEIGHT / 2 + index * pitch));
    const leadsBack = this.links.some(({ from, to }) => to.y <= from.y);
    const nodeWidth = Math.min(320, this.width * 0.72);
    this.left = leadsBack ? (this.width - nodeWidth) * 0.35 : 0;
    this.right = this.left + nodeWidth;
    for (const link of this.links) this.drawLink(link);
    this.pen.globalAlpha = 1;
    const [readEnd, writtenEnd] = [this.right - 6 - AMOUNT_WIDTH, this.right - 6];
    this.label("read", readEnd, HEADING_HEIGHT / 2, { colour: "muted", align: "right" });
    this.label("written", writtenEnd, HEADING_HEIGHT / 2, { colour: "muted", align: "right" });
    for (const node of this.nodes) {
      this.box(node.colour ?? "idle", this.left, node.y - NODE_HEIGHT / 2, nodeWidth, NODE_HEIGHT);
      const [y, colour] = [node.y + 0.5, node.colour ? "on-role" : "text"];
      const room = nodeWidth - 12 - AMOUNT_WIDTH * (node.read > 0 ? 2 : 1);
      this.label(node.name, this.left + 7, y, { room, colour, mark: node.mark });
      if (node.read > 0) this.label(formatRead(node), readEnd, y, { colour, align: "right" });
      if (node.written > 0) this.label(formatWritten(node), writtenEnd, y, { colour, align: "right" });
    }
  }

  // An arc starts and ends a little off the middle of its nodes, so that it hides no arrowhead.
  drawLink(link) {
    const { pen, chosen } = this;
    const { from, to } = link;
    const side = to.y > from.y ? 1 : -1;
    const [edge, room] = side > 0 ? [this.right, this.width - this.right] : [this.left, this.left];
    const [startY, endY] = [from.y + 5 * side, to.y - 5 * side];
    const head = edge + 8 * side;
    const reach = 12 + Math.max(room - 26, 0) * (Math.abs(to.y - from.y) / this.height) ** 0.7;
    link.width = 1 + (WIDEST_ARC - 1) * (link.distinctBytes / (this.links[0].distinctBytes || 1));
    link.path = new Path2D();
    link.path.moveTo(edge, startY);
    link.path.lineTo(head, startY);
    link.path.bezierCurveTo(head + (side * reach * 4) / 3, startY, head + (side * reach * 4) / 3, endY, head, endY);
    pen.globalAlpha = !chosen ? 0.7 : [link, from, to].includes(chosen) ? 1 : 0.12;
    pen.strokeStyle = pen.fillStyle = this.style(from.colour ?? to.colour ?? "muted");
    pen.lineWidth = link.width;
    pen.stroke(link.path);
    pen.beginPath();
    pen.moveTo(edge, endY);
    pen.lineTo(head, endY - link.width / 2 - 3);
    pen.lineTo(head, endY + link.width / 2 + 3);
    pen.fill();
  }

  items() {
    return this.nodes.flatMap((node) => [node, ...this.links.filter((link) => link.from === node)]);
  }

  reveal(item) {
    this.chosen = item;
  }

  boxOf(item) {
    const y = (item.from ?? item).y - NODE_HEIGHT / 2;
    return { x: this.left, y, width: this.right - this.left, height: NODE_HEIGHT };
  }

  itemAt(x, y) {
    const inColumn = x >= this.left && x <= this.right;
    const node = inColumn && this.nodes.find((each) => Math.abs(each.y - y) <= NODE_HEIGHT / 2);
    const link = this.links.findLast((each) => {
      this.pen.lineWidth = each.width + 4;
      return this.pen.isPointInStroke(each.path, x * devicePixelRatio, y * devicePixelRatio);
    });
    this.highlight(node || link);
    return node || link;
  }

  describe(item) {
    if (!item.from) return { title: item.name, rows: [["Read", formatRead(item)], ["Written", formatWritten(item)]] };
    const size = (bytes) => formatBound(bytes, bytes * item.mappedShare);
    const rows = [["Bytes", size(item.distinctBytes)]];
    if (item.bytes > item.distinctBytes) rows.push(["With repeated reads", size(item.bytes)]);
    if (item.files > 0) rows.push(["Files", formatCount(item.files)]);
    return { title: `${item.from.name} → ${item.to.name}`, rows };
  }
}
